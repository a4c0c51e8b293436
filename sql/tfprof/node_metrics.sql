-- One row per node, with its metrics as tfprof has them in one step, or on average. All four views use it.
--
-- tfprof divides by the number of steps in which the node ran, not by the run's, and rounds each metric down.
CREATE MACRO _tfprof_nodes(chosen, o) AS TABLE
WITH exec_averages AS (
    SELECT
        run,
        node_id,
        sum(COLUMNS('^(run_count|.*exec_micros|.*_bytes)$')) FILTER (o['step'] < 0 OR step = o['step'])::BIGINT
            // if(o['step'] < 0, count(*), 1),
        if(o['step'] < 0, count(*), 1) AS step_count
    FROM execs
    WHERE chosen IS NULL OR run = chosen
    GROUP BY run, node_id
),
-- tfprof cannot read a compiled program or a PyTorch capture, so these nodes have no figure of its own to be equal to.
compiled AS (
    SELECT run, node_id, sum(f.float_ops) FILTER (o['step'] < 0 OR step = o['step']) AS compiled_float_ops
    FROM (
        SELECT run, step, node_id, float_ops FROM _instruction_flops
        UNION ALL
        SELECT run, step, node_id, float_ops * executions
        FROM (SELECT run, node_id, float_ops, unnest(uses, recursive := true) FROM _aten_verdicts)
    ) f
    WHERE chosen IS NULL OR run = chosen
    GROUP BY run, node_id
)
SELECT
    n.* EXCLUDE (float_ops),
    _account_weight(n.op_types, o['account_type_regexes']) AS weight,
    coalesce(COLUMNS('^(run_count|.*exec_micros|.*_bytes)$'), 0),
    if(list_min(n.shape) > 0, list_reduce(n.shape || [1], lambda a, b: a * b), 0) AS parameters,
    -- A node that never ran keeps its FLOPs, while one that ran only in other steps has none.
    coalesce(
        try_cast(floor(compiled_float_ops / step_count) AS BIGINT),
        n.float_ops * if(a.node_id IS NULL, 1, coalesce(a.run_count, 0))
    ) AS float_ops
FROM nodes n
LEFT JOIN exec_averages a ON a.run = n.run AND a.node_id = n.node_id
LEFT JOIN compiled c ON c.run = n.run AND c.node_id = n.node_id
WHERE chosen IS NULL OR n.run = chosen;
