-- When functions were traced, lowered and compiled.

-- A run without rows in `compile_phases` has only the events that its importer or `_events` marked as compiling.
CREATE VIEW _compile_phases AS
WITH outermost_events AS (
    SELECT run, event_id, step, name, label, start_picos, duration_picos
    FROM _events
    WHERE activity = 'compile'
    QUALIFY (end_picos <= max(end_picos) OVER (
        PARTITION BY run ORDER BY start_picos, duration_picos DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )) IS NOT true
)
SELECT run, event_id, step, program, phase, start_picos, duration_picos FROM compile_phases
UNION ALL
SELECT
    run, event_id, step, label,
    CASE
        WHEN regexp_matches(name, '^trace_|graph_building') THEN 'tracing'
        WHEN starts_with(name, 'lower_') THEN 'lowering'
        ELSE 'compiling'
    END,
    start_picos, duration_picos
FROM outermost_events
ANTI JOIN compile_phases USING (run);
