-- Each run, with its median step and the median of each part.
WITH parts AS (
    SELECT run, map(list(name), list(round(micros_per_step, 3))) AS parts FROM step_costs WHERE level = 'part' GROUP BY run
)
SELECT
    run, kind, strftime(captured_at, '%Y-%m-%d %H:%M') AS captured_at, p.steps, p50_micros, p90_micros, parts,
    'no step markers' IN lacks AND steps_from IS DISTINCT FROM 'repeats' AS is_whole_capture,
    nullif(array_to_string([tag.key || '=' || tag.value FOR tag IN map_entries(tags) IF tag.key <> 'capture'], ', '), '') AS tags,
    count(*) OVER () AS all_rows
FROM runs
LEFT JOIN step_percentiles p USING (run)
LEFT JOIN parts USING (run)
ORDER BY runs.captured_at DESC, run
LIMIT 3000;
