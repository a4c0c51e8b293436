-- One row per run, with what its record does not show. The page chooses its panels by these.
-- Summarized: _traits
CREATE VIEW _traits AS
WITH from_events AS (
    SELECT
        run,
        bool_or(category = 'kernel') AS has_kernels,
        count(collective) > 0 AS has_collectives,
        min(device) FILTER (category IN ('op', 'kernel')) <> max(device) FILTER (category IN ('op', 'kernel'))
            AS has_several_devices
    FROM _events
    GROUP BY run
)
SELECT run, is_from_executor, coalesce(COLUMNS(['has_kernels', 'has_collectives', 'has_several_devices']), false)
FROM _runs
LEFT JOIN from_events USING (run);
