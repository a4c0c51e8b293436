-- One row per node, with its metrics as tfprof has them in one step, or on average. Every view builds on this.
--
-- tfprof divides by the number of steps in which the node ran, not by the run's, and rounds each metric down.
CREATE MACRO _tfprof_nodes(chosen, o) AS TABLE
WITH times AS (
    SELECT
        run,
        node_id,
        greatest(count(*) FILTER (o['step'] < 0 OR step = o['step']), 1) AS entries,
        sum(COLUMNS(['run_count', 'exec_micros', 'accelerator_exec_micros', 'cpu_exec_micros']))
            FILTER (o['step'] < 0 OR step = o['step'])::BIGINT
    FROM execs
    WHERE chosen IS NULL OR run = chosen
    GROUP BY run, node_id
),
bytes AS (
    SELECT run, node_id, sum(COLUMNS('^(requested|peak|residual|output)_bytes$'))::BIGINT
    FROM memory
    WHERE (chosen IS NULL OR run = chosen) AND (o['step'] < 0 OR step = o['step'])
    GROUP BY run, node_id
)
SELECT
    n.* EXCLUDE (float_ops),
    _account_weight(n.op_types, o['account_type_regexes']) AS weight,
    coalesce(COLUMNS('^(run_count|.*exec_micros|.*_bytes)$') // t.entries, 0),
    if(list_min(n.shape) > 0, list_reduce(n.shape || [1], lambda a, b: a * b), 0) AS parameters,
    -- A node that never ran keeps its FLOPs, while one that ran only in other steps has none.
    n.float_ops * if(t.entries IS NULL, 1, coalesce(t.run_count // t.entries, 0)) AS float_ops
FROM nodes n
LEFT JOIN times t ON t.run = n.run AND t.node_id = n.node_id
LEFT JOIN bytes b ON b.run = n.run AND b.node_id = n.node_id
WHERE chosen IS NULL OR n.run = chosen;
