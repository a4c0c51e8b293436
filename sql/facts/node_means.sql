-- What each node costs in the mean steady step. Means, unlike medians, add up along a tree.

-- The time, bytes and FLOPs of the nodes, in any number of rows per node and step. A static count has the step NULL.
CREATE VIEW _cost_entries AS
SELECT run, step, node_id, side, activity, self_picos FROM _op_intervals WHERE step IS NOT NULL AND activity <> 'background'
UNION ALL BY NAME
SELECT run, step, node_id, bytes FROM _node_bytes WHERE bytes > 0
UNION ALL BY NAME
SELECT run, step, node_id, float_ops, uncounted, trust FROM _weighed_calls;

-- One row per node. Time on an accelerator is kept apart from time on the host, because the two pass side by side.
-- Summarized: _node_means
CREATE VIEW _node_means AS
WITH counted_steps AS (
    -- Unlike `_steady_steps`, this has the steps without timings too, which may have bytes and FLOPs.
    SELECT run, step, count(*) OVER (PARTITION BY run) AS step_count FROM steps WHERE is_steady
), means AS (
    SELECT
        run, node_id,
        sum(self_picos) FILTER (side = 'host') / 1e6 / step_count AS host_micros,
        sum(self_picos) FILTER (side = 'device') / 1e6 / step_count AS accelerator_micros,
        sum(COLUMNS(['bytes', 'float_ops'])) / step_count,
        sum(uncounted) AS uncounted, sum(trust) AS trust, bool_or(activity = 'communication') AS communicates
    FROM _cost_entries
    JOIN counted_steps USING (run, step)
    GROUP BY run, node_id, step_count
), static_counts AS (
    -- A model without timings has its static count. An op inside a function has a row of its own, with its caller's node.
    SELECT
        run, node_id, name, any_value(op) AS op,
        sum(float_ops) AS float_ops, sum(uncounted) AS uncounted, sum(trust) AS trust
    FROM _weighed_calls
    WHERE step IS NULL
    GROUP BY run, node_id, name
), node_costs AS (
    SELECT
        run, node_id, name, _op_label(coalesce(true_op, s.op)) AS op, scope_position, code_position, parameters,
        host_micros, accelerator_micros, bytes, communicates,
        coalesce(m.float_ops, s.float_ops) AS float_ops,
        coalesce(m.uncounted, s.uncounted)::BIGINT AS uncounted,
        coalesce(m.trust, s.trust) AS trust
    FROM nodes
    LEFT JOIN _node_parameters USING (run, node_id)
    LEFT JOIN means m USING (run, node_id)
    FULL JOIN static_counts s USING (run, node_id, name)
)
SELECT
    c.*, layer, phase, file, lineno, function,
    -- Ops are ranked by their time on the accelerators, if the run has any.
    if(sum(accelerator_micros) OVER (PARTITION BY run) > 0, accelerator_micros, host_micros) AS micros
FROM node_costs c
LEFT JOIN _labelled_nodes USING (run, node_id);

-- One row per vertex of the trees `scope` and `code`, with the sum of those means over its subtree.
-- Summarized: _flames
CREATE VIEW _flames AS
WITH own_costs AS (
    SELECT
        run, tree, position, any_value(op) FILTER (tree = 'scope') AS op,
        sum(COLUMNS(['accelerator_micros', 'host_micros', 'bytes', 'float_ops', 'parameters']))
    FROM (SELECT *, unnest(['scope', 'code']) AS tree, unnest([scope_position, code_position]) AS position FROM _node_means)
    GROUP BY run, tree, position
), totals AS (
    -- `trees` is in pre-order, so a vertex's subtree is the rows that follow it.
    SELECT
        run, tree, position, depth, op,
        CASE WHEN depth = 0 THEN 'all' WHEN tree = 'scope' THEN string_split(name, '/')[-1] ELSE name END AS name,
        sum(coalesce(COLUMNS(['accelerator_micros', 'host_micros', 'bytes', 'float_ops', 'parameters']), 0)) OVER subtree
    FROM trees
    LEFT JOIN own_costs USING (run, tree, position)
    WHERE tree IN ('scope', 'code')
    WINDOW subtree AS (PARTITION BY run, tree ORDER BY position ROWS BETWEEN CURRENT ROW AND descendants FOLLOWING)
)
FROM totals
WINDOW one_tree AS (PARTITION BY run, tree)
-- A vertex with less than a 100,000th of every figure is left out.
QUALIFY accelerator_micros > max(accelerator_micros) OVER one_tree / 1e5 OR host_micros > max(host_micros) OVER one_tree / 1e5
    OR bytes > max(bytes) OVER one_tree / 1e5 OR float_ops > max(float_ops) OVER one_tree / 1e5
    OR parameters > max(parameters) OVER one_tree / 1e5;
