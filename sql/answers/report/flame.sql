-- The flame graph of the tree $tree.
WITH own_costs AS (
    SELECT
        if($tree = 'scope', scope_position, code_position) AS position,
        any_value(op) FILTER ($tree = 'scope') AS op,
        sum(COLUMNS(['accelerator_micros', 'host_micros', 'bytes', 'float_ops', 'parameters']))
    FROM _mean_node_costs
    WHERE run = $run
    GROUP BY position
),
-- `trees` is in pre-order, so a vertex's subtree is the rows that follow it.
totals AS (
    SELECT
        position, depth, name, op,
        sum(coalesce(COLUMNS(['accelerator_micros', 'host_micros', 'bytes', 'float_ops', 'parameters']), 0)) OVER subtree
    FROM trees
    LEFT JOIN own_costs USING (position)
    WHERE run = $run AND tree = $tree
    WINDOW subtree AS (ORDER BY position ROWS BETWEEN CURRENT ROW AND descendants FOLLOWING)
)
SELECT
    depth,
    CASE WHEN depth = 0 THEN 'all' WHEN $tree = 'scope' THEN string_split(name, '/')[-1] ELSE name END AS name,
    op, round(COLUMNS(['accelerator_micros', 'host_micros', 'bytes', 'float_ops', 'parameters']), 3)
FROM totals
-- Leave out what has less than a 100,000th of every figure.
QUALIFY accelerator_micros > max(accelerator_micros) OVER () / 1e5 OR host_micros > max(host_micros) OVER () / 1e5
    OR bytes > max(bytes) OVER () / 1e5 OR float_ops > max(float_ops) OVER () / 1e5
    OR parameters > max(parameters) OVER () / 1e5
ORDER BY position;
