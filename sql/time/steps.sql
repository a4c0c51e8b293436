-- Events that take time of their own: no copies of other events, and no step markers.
CREATE VIEW _work AS
SELECT run, run_id, step, device, side, category, start_picos, start_picos + duration_picos AS end_picos
FROM events
WHERE NOT is_derived AND category <> 'step' AND step IS NOT NULL;

CREATE VIEW _step_times AS
WITH ordered AS (
    SELECT *, max(end_picos) OVER (
        PARTITION BY run, step ORDER BY start_picos ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS covered_until
    FROM _work
)
SELECT
    run, step,
    (max(end_picos) - min(start_picos)) / 1e6 AS wall_micros,
    sum(greatest(end_picos - greatest(start_picos, covered_until), 0)) / 1e6 AS busy_micros,
    sum(end_picos - start_picos) FILTER (side = 'device' AND category = 'kernel') / 1e6 AS accelerator_micros
FROM ordered
GROUP BY run, step;

CREATE VIEW steps AS
SELECT
    runs.run, runs.run_id, step, wall_micros, busy_micros, accelerator_micros,
    NULL::DOUBLE AS input_wait_micros, NULL::BIGINT AS float_ops, NULL::BIGINT AS peak_bytes
FROM runs
JOIN _step_times USING (run);
