-- Each kind of collective, over the whole capture and summed over devices.
SELECT
    kind, occurrences, devices, bytes, total_micros, exposed_micros,
    100 * exposed_micros / nullif(total_micros, 0) AS exposed_percent
FROM collective_stats
WHERE run = $run
ORDER BY exposed_micros DESC, total_micros DESC, kind;
