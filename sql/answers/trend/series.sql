-- The series that `trend` searches: runs grouped by some tags, and put in order by a tag or a time.

-- A key that puts `night-9` before `night-10`.
CREATE MACRO _natural_order(text) AS
[if(regexp_matches(piece, '^\d'), lpad(piece, 40, '0'), piece) FOR piece IN regexp_extract_all(text, '\d+|\D+')];

-- One row per timed run. `series` or `label` (its value of `over_name`) is NULL if the run lacks that tag or time.
CREATE MACRO _trend_runs(by_tags, over_name) AS TABLE
WITH timed_runs AS (
    SELECT
        run, tags, captured_at, ingested_at,
        p50_micros AS micros,
        -- The standard error of the logarithm of the median. The spread is taken below the median, where no stall is.
        1.25 * (1 - min_micros / p50_micros) / sqrt(2 * ln(p.steps + 1) * p.steps) AS step_noise,
        CASE WHEN by_tags IS NULL THEN 'all' WHEN list_has_all(map_keys(tags), _as_list(by_tags))
             THEN array_to_string([tags[tag] FOR tag IN _as_list(by_tags)], '/')
        END AS series
    FROM (SELECT over_name) CROSS JOIN runs
    JOIN step_percentiles p USING (run)
    WHERE p50_micros > 0
)
SELECT
    run, series, micros, step_noise,
    coalesce(captured_at, ingested_at) AS time,
    CASE over_name
        -- The hosts of one capture start moments apart. They make one point, or one bad night would look like several.
        WHEN 'captured_at' THEN if(
            count(DISTINCT tags['host']) OVER capture = count(*) OVER capture
                AND max(captured_at) OVER capture < min(captured_at) OVER capture + INTERVAL 10 MINUTE,
            min(captured_at) OVER capture,
            captured_at)::VARCHAR
        WHEN 'ingested_at' THEN ingested_at::VARCHAR
        WHEN 'run' THEN run
        ELSE tags[over_name]
    END AS label
FROM timed_runs
WINDOW capture AS (PARTITION BY series, coalesce(tags['capture'], run));

-- One row per series and label. `place` counts a series' points from 1, and `level` is the logarithm of the step time.
CREATE MACRO _trend_points(by_tags, over_name) AS TABLE
WITH points AS (
    SELECT
        series, label, list(run ORDER BY run) AS runs, min(time) AS time,
        ln(median(micros)) AS level, median(step_noise) / sqrt(count(*)) AS step_noise
    FROM _trend_runs(by_tags, over_name)
    WHERE series IS NOT NULL AND label IS NOT NULL
    GROUP BY series, label
),
keyed_points AS (
    SELECT *, CASE
        WHEN over_name IN ('captured_at', 'ingested_at') THEN epoch_us(try_cast(label AS TIMESTAMP))
        -- Commit hashes have no order of their own.
        WHEN bool_and(regexp_full_match(label, '[0-9a-f]{7,64}')) OVER whole
            AND bool_or(regexp_matches(label, '[a-f]')) OVER whole THEN epoch_us(time)
        WHEN bool_and(try_cast(label AS DOUBLE) IS NOT NULL) OVER whole THEN try_cast(label AS DOUBLE)
    END AS number
    FROM points
    WINDOW whole AS (PARTITION BY series)
)
SELECT
    series, label, runs, level, step_noise,
    row_number() OVER (PARTITION BY series ORDER BY number, _natural_order(label), label) AS place
FROM keyed_points;

-- One row: how many points each series has, how many timed runs are in none, and the tags that the runs have.
CREATE MACRO _trend_coverage(by_tags, over_name) AS TABLE
SELECT
    list(points) FILTER (series IS NOT NULL AND points > 0) AS points,
    coalesce(sum(left_out), 0) AS left_out,
    (SELECT _listed(list_sort(list_distinct(flatten(list(map_keys(tags)))))) FROM runs) AS tags
FROM (
    SELECT series, count(DISTINCT label) AS points, count(*) FILTER (series IS NULL OR label IS NULL) AS left_out
    FROM _trend_runs(by_tags, over_name)
    GROUP BY series
);
