SELECT kernel AS name, array_to_string(ops, ', ') AS op, occurrences, total_micros, mean_micros, 100 * share AS percent
FROM kernel_stats
WHERE run = $run
ORDER BY total_micros DESC, kernel
LIMIT 1000;
