-- All that `proflake summary` shows of a lake: its series of runs, and their changes, the latest first.

CREATE MACRO _lake_summary(by_tags, over_name) AS TABLE
WITH latest_runs AS (
    SELECT series, sum(len(runs))::BIGINT AS run_count, arg_max(runs[1], place) AS run, max(place) AS last_place
    FROM _trend_points(by_tags, over_name)
    GROUP BY series
), bounds AS (
    SELECT run, mode(bound_by ORDER BY bound_by) AS bound_by FROM steps WHERE is_steady GROUP BY run
), series_list AS (
    SELECT list(
        {'series': series, 'runs': run_count, 'latest_run': run, 'p50_micros': p50_micros, 'bound_by': bound_by}
        ORDER BY series
    ) AS series
    FROM latest_runs
    JOIN step_percentiles USING (run)
    LEFT JOIN bounds USING (run)
), change_list AS (
    SELECT list({
        'series': series, 'at': "at", 'before_micros': before_micros, 'after_micros': after_micros,
        'percent': t.percent, 'cause': cause
    } ORDER BY coalesce(captured_at, ingested_at) DESC, series) AS changes
    FROM trend(by_tags, over_name) t
    JOIN runs USING (run)
)
SELECT
    (SELECT count(*) FROM runs) AS runs, (SELECT count(p50_micros) FROM step_percentiles) AS timed_runs,
    coalesce(series, []) AS series, coalesce(changes, []) AS changes
FROM series_list, change_list;

CREATE VIEW _latest_runs AS
SELECT run FROM runs ORDER BY coalesce(captured_at, ingested_at) DESC, run LIMIT 10;

CREATE VIEW _run_headlines AS
SELECT run, p50_micros, bound_by, findings[1].kind AS first_finding FROM _run_summaries;
