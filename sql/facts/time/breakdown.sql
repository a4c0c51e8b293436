-- Where each microsecond of a step's period went.

-- An instant goes to the activity with the lowest level. Level 0 holds the periods' bounds, as intervals of no length.
CREATE MACRO _level_of(activity) AS list_position(['compute', 'communication', 'copy', 'compile', 'input', 'call'], activity);

-- For each device and level, and each stretch from one bound to the next, the time in which nothing of that level or a
-- lower one was going on. With the starts and the ends each sorted, such a gap lies wherever a start comes after the end
-- before it. The bounds are among them, so no gap reaches from one stretch into the next.
CREATE VIEW _gaps_by_level AS
WITH intervals AS (
    SELECT run, step, if(side = 'device', device, NULL) AS accelerator, _level_of(activity) AS level, start_picos, end_picos
    FROM _work
    UNION ALL
    SELECT run, step, NULL, _level_of('compile'), start_picos, start_picos + duration_picos FROM compile_phases
    UNION ALL
    SELECT run, step, NULL, 0, unnest([period_start_picos, end_picos]), unnest([period_start_picos, end_picos])
    FROM _step_periods
    WHERE NOT is_unfinished
), lists AS (
    -- TensorFlow's executor records each step by itself. The steps of other runs share one recording.
    SELECT
        run, if(is_from_executor, step, 0) AS recording, accelerator, level,
        list(start_picos) AS starts, list(end_picos) AS ends
    FROM intervals
    JOIN _runs USING (run)
    GROUP BY ALL
), devices AS (
    SELECT DISTINCT run, accelerator AS device FROM lists WHERE accelerator IS NOT NULL
), device_lists AS (
    SELECT run, recording, coalesce(device, 'host') AS device, level, starts, ends
    FROM lists
    LEFT JOIN devices USING (run)
    -- The host's waits hold up every accelerator. Its other work counts only where there is none.
    WHERE device IS NULL OR device = accelerator
        OR (accelerator IS NULL AND level IN (0, _level_of('compile'), _level_of('input')))
), levels AS (
    SELECT run, recording, device, level, lead(level, 1, 99) OVER (PARTITION BY run, recording, device ORDER BY level) AS next_level
    FROM (SELECT DISTINCT run, recording, device, level FROM device_lists)
), joined_lists AS (
    -- The bounds come first among the starts, so that they can be found again after sorting.
    SELECT
        run, recording, device, levels.level, next_level,
        any_value(starts) FILTER (device_lists.level = 0) AS bounds,
        coalesce(flatten(list(starts) FILTER (device_lists.level > 0)), []) AS other_starts,
        list_sort(flatten(list(ends))) AS sorted_ends
    FROM levels
    JOIN device_lists USING (run, recording, device)
    WHERE device_lists.level <= levels.level
    GROUP BY run, recording, device, levels.level, next_level
), graded_lists AS (
    SELECT *, list_grade_up(bounds || other_starts) AS by_start, len(bounds) AS bound_count FROM joined_lists
), sorted_lists AS (
    SELECT
        run, recording, device, level, next_level, sorted_ends,
        list_sort(bounds) AS sorted_bounds,
        list_select(bounds || other_starts, by_start) AS sorted_starts,
        list_filter(range(1, len(by_start) + 1), lambda place: by_start[place] <= bound_count) AS bound_places
    FROM graded_lists
), stretches AS (
    -- The gaps are read by their index, because DuckDB would copy the whole list for each slice of it.
    SELECT
        run, recording, device, level, next_level,
        unnest(sorted_bounds) AS start_picos,
        unnest(sorted_bounds[2:]) AS end_picos,
        unnest([
            list_sum([greatest(sorted_starts[i] - sorted_ends[i - 1], 0) FOR i IN range(bound_places[k] + 1, last + 1)])
            FOR last, k IN bound_places[2:]
        ]) AS picos
    FROM sorted_lists
)
FROM stretches WHERE picos > 0;

CREATE VIEW _step_part_rows AS
WITH periods AS (
    SELECT run, if(is_from_executor, step, 0) AS recording, step, period_start_picos, end_picos AS period_end_picos
    FROM _step_periods
    JOIN _runs USING (run)
    WHERE period_micros > 0
), level_totals AS (
    SELECT g.run, step, device, level, next_level, sum(picos) AS picos
    FROM _gaps_by_level g
    ASOF JOIN periods p ON g.run = p.run AND g.recording = p.recording AND start_picos >= period_start_picos
    WHERE end_picos <= period_end_picos
    GROUP BY ALL
), time_left AS (
    -- Item k + 1 is the time that levels 0 to k leave. A level without intervals leaves as much as the one before it.
    SELECT run, step, device, list(picos ORDER BY k) AS picos_left
    FROM (
        SELECT run, step, device, k, sum(if(k >= level AND k < next_level, picos, 0)) AS picos
        FROM level_totals, range(7) AS levels(k)
        GROUP BY ALL
    )
    GROUP BY ALL
)
SELECT
    run, step, device, picos_left[1] AS period_picos,
    unnest(['compute', 'communication', 'copy', 'compile', 'input', 'idle']) AS part,
    unnest([
        -- A call's own time is computing too.
        picos_left[1] - picos_left[2] + picos_left[6] - picos_left[7],
        picos_left[2] - picos_left[3],
        picos_left[3] - picos_left[4],
        picos_left[4] - picos_left[5],
        picos_left[5] - picos_left[6],
        picos_left[7]
    ]) AS picos,
    unnest(range(6)) AS position
FROM time_left;

CREATE VIEW _step_bounds AS
SELECT run, step, arg_max(part, (picos, -position)) FILTER (picos > 0) AS largest_part
FROM (SELECT run, step, part, position, sum(picos) AS picos FROM _step_part_rows GROUP BY ALL)
GROUP BY run, step;

-- Summarized: step_breakdown
CREATE VIEW step_breakdown AS
SELECT run, run_id, step, device, part, picos / 1e6 AS micros, picos / nullif(period_picos, 0) AS share
FROM runs
JOIN _step_part_rows USING (run);

COMMENT ON VIEW step_breakdown IS 'Where each period went: one row per run, step, device and part. A device''s parts add up to `steps.period_micros`.';
COMMENT ON COLUMN step_breakdown.step IS 'The step''s number.';
COMMENT ON COLUMN step_breakdown.device IS 'The accelerator, as in `events`; `host` in a run without one.';
COMMENT ON COLUMN step_breakdown.part IS '`compute`, `communication`, `copy`, `compile`, `input` or `idle`. Each instant goes to the first that applies.';
COMMENT ON COLUMN step_breakdown.micros IS 'The part''s time, in microseconds.';
COMMENT ON COLUMN step_breakdown.share IS 'Its share of the period, from 0 to 1.';
