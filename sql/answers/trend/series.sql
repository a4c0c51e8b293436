-- The series that `trend` searches: runs grouped by some tags, and put in order by a tag or a time.

-- A key that puts `night-9` before `night-10`.
CREATE MACRO _natural_order(text) AS
[if(regexp_matches(piece, '^\d'), lpad(piece, 40, '0'), piece) FOR piece IN regexp_extract_all(text, '\d+|\D+')];

-- Files whose times follow each other this closely were copied together, as by a checkout or an upload.
CREATE MACRO _one_moment() AS INTERVAL 1 MINUTE;

-- One row per timed run. `series` or `label` (its value of `over_name`) is NULL if the run lacks that tag.
-- `moment` is when it was captured, or else when the copying of its file began, which leaves the order to the names.
CREATE MACRO _trend_runs(by_tags, over_name) AS TABLE
WITH timed_runs AS (
    SELECT
        run, kind, revision, runs.steps, tags, captured_at, ingested_at,
        captured_at_from IN ('file', 'ingest') AS may_be_copied,
        p50_micros AS micros,
        -- The standard error of the logarithm of the median. The spread is taken below the median, where no stall is.
        1.25 * (1 - min_micros / p50_micros) / sqrt(2 * ln(p.steps + 1) * p.steps) AS step_noise,
        CASE WHEN by_tags IS NULL THEN 'all' WHEN list_has_all(map_keys(tags), _as_list(by_tags))
             THEN array_to_string([tags[tag] FOR tag IN _as_list(by_tags)], '/')
        END AS series
    FROM (SELECT over_name) CROSS JOIN runs
    JOIN step_percentiles p USING (run)
    WHERE p50_micros > 0
),
-- The hosts of one capture start moments apart. They make one point, or one bad night would look like several.
captures AS (
    SELECT
        *,
        count(DISTINCT tags['host']) OVER capture = count(*) OVER capture
            AND max(captured_at) OVER capture < min(captured_at) OVER capture + INTERVAL 10 MINUTE AS is_one_of_hosts,
        if(is_one_of_hosts, min(captured_at) OVER capture, captured_at) AS time,
        if(is_one_of_hosts, min(run) OVER capture, run) AS first_host
    FROM timed_runs
    WINDOW capture AS (PARTITION BY series, coalesce(tags['capture'], run))
), moments AS (
    SELECT *, max(if(is_copied_with_previous, NULL, time)) OVER (PARTITION BY series, may_be_copied ORDER BY time) AS moment
    FROM (
        SELECT *, may_be_copied AND time < lag(time) OVER by_time + _one_moment() AS is_copied_with_previous
        FROM captures
        WINDOW by_time AS (PARTITION BY series, may_be_copied ORDER BY time)
    )
)
SELECT
    run, kind, revision, steps, series, micros, step_noise, time, moment,
    CASE over_name
        WHEN 'captured_at' THEN if(
            may_be_copied AND min(first_host) OVER same_moment < max(first_host) OVER same_moment, first_host, time::VARCHAR)
        WHEN 'ingested_at' THEN ingested_at::VARCHAR
        WHEN 'run' THEN run
        ELSE tags[over_name]
    END AS label
FROM moments
WINDOW same_moment AS (PARTITION BY series, moment);

-- One row per series, label and `revision`, which is 0 in a series that spans no upgrade. `place` counts a series'
-- points from 1, and `level` is the logarithm of the step time. The timed runs that lack a tag have the series NULL.
CREATE MACRO _all_trend_points(by_tags, over_name) AS TABLE
WITH labelled_runs AS (
    SELECT * REPLACE (if(label IS NULL, NULL, series) AS series) FROM _trend_runs(by_tags, over_name)
), points AS (
    SELECT
        series, label, if(is_mixed, _revision(revision), 0) AS revision,
        list(run ORDER BY run) AS runs, min(time) AS time, min(moment) AS moment,
        ln(median(micros)) AS level, median(step_noise) / sqrt(count(*)) AS step_noise
    FROM labelled_runs
    LEFT JOIN (
        SELECT series, _spans_an_upgrade(kind, revision, steps) AS is_mixed FROM labelled_runs GROUP BY series
    ) USING (series)
    GROUP BY 1, 2, 3
), keyed_points AS (
    SELECT
        *,
        -- Commit hashes have no order of their own.
        bool_and(regexp_full_match(label, '[0-9a-f]{7,64}')) OVER whole
            AND bool_or(regexp_matches(label, '[a-f]')) OVER whole AS is_hash,
        -- Version 2.10 comes after 2.9. A fraction would have been written 2.1, or else beside 2.90.
        bool_or(regexp_matches(label, '\.\d+0$')) OVER whole AND bool_or(regexp_matches(label, '\.\d$')) OVER whole
            OR over_name ILIKE '%version%' AS is_version,
        CASE
            WHEN over_name = 'captured_at' OR is_hash THEN epoch_us(moment)
            WHEN over_name = 'ingested_at' THEN epoch_us(try_cast(label AS TIMESTAMP))
            WHEN bool_and(try_cast(label AS DOUBLE) IS NOT NULL) OVER whole AND NOT is_version THEN try_cast(label AS DOUBLE)
        END AS number
    FROM points
    WINDOW whole AS (PARTITION BY series)
)
SELECT
    series, label, revision, runs, level, step_noise,
    revision < max(revision) OVER (PARTITION BY series) AS is_stale,
    row_number() OVER (
        PARTITION BY series
        ORDER BY number, _natural_order(if(is_hash, replace(runs[1], label, ''), label)), if(is_hash, time, NULL), label, revision
    ) AS place
FROM keyed_points;

CREATE MACRO _trend_points(by_tags, over_name) AS TABLE
FROM _all_trend_points(by_tags, over_name) WHERE series IS NOT NULL;

-- A change needs two points before it and two after.
CREATE MACRO _fewest_points() AS 4;

-- One row: the most points of one revision in each series, how many timed runs are in no series, the runs that are
-- behind others of their series, and the tags that the runs have.
CREATE MACRO _trend_coverage(by_tags, over_name) AS TABLE
WITH revisions AS (
    SELECT series, count(*) AS points, sum(len(runs)) AS run_count, flatten(list(runs) FILTER (is_stale)) AS stale_runs
    FROM _all_trend_points(by_tags, over_name)
    GROUP BY series, revision
)
SELECT
    coalesce(list(points) FILTER (series IS NOT NULL), []) AS points,
    _fewest_points() AS fewest_points,
    coalesce(sum(run_count) FILTER (series IS NULL), 0) AS left_out,
    coalesce(list_sort(flatten(list(stale_runs))), []) AS stale_runs,
    (SELECT _listed(list_sort(list_distinct(flatten(list(map_keys(tags)))))) FROM runs) AS tags
FROM (
    SELECT series, max(points) AS points, sum(run_count) AS run_count, flatten(list(stale_runs)) AS stale_runs
    FROM revisions
    GROUP BY series
);
