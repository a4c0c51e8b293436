-- Each line of the user's code in the mean steady step.
SELECT
    file, lineno, function, count(*) AS nodes,
    round(sum(COLUMNS(['micros', 'host_micros'])), 3),
    100 * sum(c.micros) / nullif(any_value(all_micros), 0) AS percent,
    round(_total_float_ops(c.float_ops, uncounted, trust), 3) AS float_ops,
    count(*) OVER () AS all_rows
FROM (SELECT *, sum(micros) OVER () AS all_micros FROM _node_means WHERE run = $run) c
WHERE file IS NOT NULL
GROUP BY file, lineno, function
HAVING sum(c.micros) > 0 OR sum(c.host_micros) > 0 OR sum(c.float_ops) > 0
ORDER BY sum(c.micros) DESC, sum(c.host_micros) DESC, sum(c.float_ops) DESC, file, lineno
LIMIT 500;
