-- Lasting changes of step time in series of runs, each with its cause.

-- One row per change, with the first and last places of the points that it compares.
CREATE MACRO _trend_changes(by_tags, over_name, min_percent) AS TABLE
SELECT
    series, places[nth] AS place,
    _first_place_before(places, nth) AS first_place,
    _last_place_after(places, nth, levels) AS last_place,
    exp(list_median(levels[first_place:place - 1])) AS before_micros,
    exp(list_median(levels[place:last_place])) AS after_micros
FROM (
    SELECT *, unnest(generate_series(1, len(places))) AS nth
    FROM _lasting_changes(by_tags, over_name, ln(1 + greatest(min_percent, 1e-6) / 100))
);

CREATE MACRO trend("by" := NULL, "over" := 'captured_at', fail_above := NULL, min_percent := 3) AS TABLE
WITH points AS (
    FROM _trend_points("by", "over")
),
changes AS (
    FROM _trend_changes("by", "over", least(
        _percentage(min_percent::DOUBLE, 'min_percent'), _percentage(fail_above::DOUBLE, 'fail_above')))
),
compared_runs AS (
    SELECT c.series, c.place, p.place >= c.place AS is_after, unnest(p.runs) AS run
    FROM changes c
    JOIN points p ON p.series = c.series AND p.place BETWEEN c.first_place AND c.last_place
),
-- An op type or part that a run does not have cost nothing there.
median_costs AS (
    SELECT series, place, is_after, level, name, _median_per_step(list(micros_per_step), any_value(run_count)) AS micros
    FROM (SELECT *, count(*) OVER (PARTITION BY series, place, is_after) AS run_count FROM compared_runs)
    JOIN step_costs USING (run)
    GROUP BY series, place, is_after, level, name
),
-- `explained` is how much of the change an op type or part accounts for, whichever way the change went.
cost_changes AS (
    SELECT
        series, place, level, name,
        sum(if(is_after, micros, -micros)) AS micros,
        sum(if(is_after, micros, -micros)) * sign(any_value(after_micros - before_micros)) AS explained
    FROM median_costs
    JOIN changes USING (series, place)
    GROUP BY series, place, level, name
),
-- The cause is the part of the step that explains most. If that is `compute`, it is the op type that does.
causes AS (
    SELECT
        series, place,
        arg_max({'name': name, 'micros': micros}, (explained, name)) FILTER (level = 'part') AS part,
        arg_max({'name': name, 'micros': micros}, (explained, name)) FILTER (level = 'op') AS op,
        if(part IS NULL OR (part['name'] = 'compute' AND op IS NOT NULL), op, part) AS cause
    FROM cost_changes
    WHERE explained > 0
    GROUP BY series, place
)
SELECT
    series, label AS "at", before_micros, after_micros,
    100 * (after_micros / before_micros - 1) AS percent,
    cause.name AS cause, cause.micros AS cause_micros,
    runs[1] AS run,
    place - first_place AS points_before,
    last_place - place + 1 AS points_after,
    CASE WHEN fail_above IS NULL THEN NULL
         WHEN percent <= fail_above THEN 'ok'
         WHEN 100 * (min(after_micros) OVER this_and_later_changes / before_micros - 1) <= fail_above THEN 'recovered'
         ELSE 'regression'
    END AS verdict
FROM changes
JOIN points USING (series, place)
LEFT JOIN causes USING (series, place)
WINDOW this_and_later_changes AS (PARTITION BY series ORDER BY place DESC)
ORDER BY series, place;

COMMENT ON MACRO TABLE trend IS 'The lasting changes of step time, by at least `min_percent`, in each series of runs. `by` is the tag, or a list of tags, that names a series, and `over` is the tag or time that orders it. One row per change, with `series`, `at`, `before_micros`, `after_micros`, `percent` and `cause`. [docs/answers.md](answers.md#trend) describes each column.';
