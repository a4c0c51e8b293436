-- What the panels share. Each other file here is a query that the page runs and shows, under the label in its first line.

-- One row per node: what it costs in the mean steady step. Means, unlike medians, add up along a tree.
-- Time on an accelerator is kept apart from time on the host, because the two pass side by side.
CREATE VIEW _mean_node_costs AS
WITH steady_steps AS (
    SELECT run, step, count(*) OVER (PARTITION BY run) AS step_count FROM steps WHERE is_steady
),
costs AS (
    SELECT
        run, step, node_id,
        if(side = 'device', NULL, self_picos / 1e6) AS host_micros,
        if(side = 'device', self_picos / 1e6, NULL) AS accelerator_micros,
        activity = 'communication' AS communicates
    FROM _op_intervals
    WHERE step IS NOT NULL AND activity <> 'background'
    UNION ALL BY NAME
    SELECT run, step, node_id, bytes FROM _node_bytes WHERE bytes > 0
    UNION ALL BY NAME
    SELECT run, step, node_id, float_ops, uncounted, trust FROM _weighed_calls WHERE step IS NOT NULL
),
means AS (
    SELECT
        run, node_id,
        sum(COLUMNS(['host_micros', 'accelerator_micros', 'bytes', 'float_ops'])) / any_value(step_count),
        sum(uncounted) AS uncounted, sum(trust) AS trust, bool_or(communicates) AS communicates
    FROM costs
    JOIN steady_steps USING (run, step)
    GROUP BY run, node_id
),
-- A model without timings has its static count. An op inside a function has a row of its own, with its caller's node.
static_counts AS (
    SELECT
        run, node_id, name, any_value(op) AS op,
        sum(float_ops) AS float_ops, sum(uncounted) AS uncounted, sum(trust) AS trust
    FROM _weighed_calls
    WHERE step IS NULL
    GROUP BY run, node_id, name
),
node_costs AS (
    SELECT
        run, node_id, name, coalesce(n.op, s.op, 'Unknown') AS op, scope_position, code_position, parameters,
        host_micros, accelerator_micros, bytes, communicates,
        coalesce(m.float_ops, s.float_ops) AS float_ops,
        coalesce(m.uncounted, s.uncounted) AS uncounted,
        coalesce(m.trust, s.trust) AS trust
    FROM _costed_nodes n
    LEFT JOIN means m USING (run, node_id)
    FULL JOIN static_counts s USING (run, node_id, name)
)
SELECT
    *,
    -- The time by which ops are ranked: that on the accelerators, if the run has any.
    if(sum(accelerator_micros) OVER (PARTITION BY run) > 0, accelerator_micros, host_micros) AS micros
FROM node_costs;

-- One row per step and device, with a column for each part of the period.
CREATE VIEW _device_parts AS
SELECT
    run, step, device,
    sum(micros) FILTER (part = 'compute') AS compute,
    sum(micros) FILTER (part = 'communication') AS communication,
    sum(micros) FILTER (part = 'copy') AS copy,
    sum(micros) FILTER (part = 'compile') AS compile,
    sum(micros) FILTER (part = 'input') AS input,
    sum(micros) FILTER (part = 'idle') AS idle
FROM step_breakdown
GROUP BY run, step, device;

-- One row for each of a run's 32 fullest allocators: its highest peak in a steady step, or else at any time.
CREATE VIEW _shown_peaks AS
WITH peaks AS (
    SELECT
        run, allocator, step, peak_bytes,
        max(peak_bytes) OVER same_allocator AS highest_bytes,
        arg_max_null(step, peak_bytes) OVER same_allocator AS highest_step
    FROM memory_peaks
    LEFT JOIN (SELECT run, step, is_steady FROM steps) USING (run, step)
    WHERE peak_bytes > 0
    WINDOW same_allocator AS (PARTITION BY run, allocator)
    QUALIFY row_number() OVER (same_allocator ORDER BY is_steady IS NOT true, peak_bytes DESC, step) = 1
)
SELECT *, count(*) OVER (PARTITION BY run) AS all_rows
FROM peaks
QUALIFY row_number() OVER (PARTITION BY run ORDER BY peak_bytes DESC, allocator) <= 32;
