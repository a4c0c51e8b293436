-- What each op costs.

-- Summarized: op_stats
CREATE VIEW op_stats AS
WITH totals AS (
    SELECT run, node_id, side, sum(occurrences) AS occurrences, sum(picos) AS picos, sum(self_picos) AS self_picos
    FROM _op_intervals
    GROUP BY run, node_id, side
)
SELECT
    run, run_id, side, _op_label(true_op) AS op, coalesce(op_name, name) AS name,
    sum(occurrences)::BIGINT AS occurrences,
    sum(picos) / 1e6 AS total_micros,
    sum(self_picos) / 1e6 AS self_micros
FROM totals
JOIN nodes USING (run, node_id)
GROUP BY 1, 2, 3, 4, 5;

COMMENT ON VIEW op_stats IS 'The time of each op over the whole capture: one row per run, side, op name and type.';
COMMENT ON COLUMN op_stats.side IS '`host` for time on a CPU, launches included; `device` for time on an accelerator.';
COMMENT ON COLUMN op_stats.op IS 'The op type; `Unknown` where the input does not tell.';
COMMENT ON COLUMN op_stats.name IS 'The op''s full name, as in `nodes`. The nodes `name`, `name#2`... of one op are added up.';
COMMENT ON COLUMN op_stats.occurrences IS 'How often it ran on the host, or how many kernels and copies it had.';
COMMENT ON COLUMN op_stats.total_micros IS 'The sum of their lengths, in microseconds.';
COMMENT ON COLUMN op_stats.self_micros IS 'That sum without the ops that ran inside it, in microseconds.';
