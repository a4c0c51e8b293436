-- What a run's usual step spends its time on. `trend` compares these figures to name the cause of a change.

-- Summarized: step_costs
CREATE VIEW step_costs AS
WITH costs AS (
    SELECT run, step, 'op' AS level, _op_label(true_op) AS name, sum(self_picos) / 1e6 AS micros
    FROM _op_intervals
    JOIN nodes USING (run, node_id)
    WHERE activity <> 'background'
    GROUP BY ALL
    UNION ALL
    SELECT run, step, 'part', part, avg(micros) FROM step_breakdown GROUP BY ALL
),
medians AS (
    SELECT run, level, name, _median_per_step(list(micros), any_value(step_count)) AS micros_per_step
    FROM costs
    JOIN _steady_steps USING (run, step)
    GROUP BY run, level, name
)
SELECT run, run_id, level, name, micros_per_step FROM runs JOIN medians USING (run) WHERE micros_per_step > 0;

COMMENT ON VIEW step_costs IS 'What the median steady step spends: one row per run and op type, and one per part of `step_breakdown`, where that is more than 0.';
COMMENT ON COLUMN step_costs.level IS '`op` for an op type, or `part` for a part such as `compute` or `input`.';
COMMENT ON COLUMN step_costs.name IS 'The op type or the part.';
COMMENT ON COLUMN step_costs.micros_per_step IS 'The median over the steps, in microseconds: of an op type''s self time on all devices, or of a part''s mean over the devices.';
