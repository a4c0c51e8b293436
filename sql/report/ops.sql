-- _mean_node_costs has each node's cost in the mean step, the warm-up aside.
SELECT
    op, name, count(*) AS nodes,
    round(sum(COLUMNS(['micros', 'bytes', 'float_ops', 'parameters'])), 3),
    round(100 * sum(micros) / nullif(sum(sum(micros)) OVER (PARTITION BY name IS NULL), 0), 2) AS time_percent,
    round(1e6 * sum(float_ops) / nullif(sum(micros) FILTER (float_ops > 0), 0)) AS float_ops_per_second
FROM _mean_node_costs
WHERE run = $run
-- One row per op type, with no name, and then one per node.
GROUP BY GROUPING SETS ((op), (op, name))
ORDER BY name IS NOT NULL, micros DESC, float_ops DESC, parameters DESC, nodes DESC, op, name
LIMIT 5000;
