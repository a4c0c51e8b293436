-- The series that `report` and `summary` show of a lake when they are told none.

-- One row, with the arguments for `trend`. A tag counts if at least half of the timed runs have it. One that is named
-- like a date or a build puts the runs in order. Else `captured_at` does, or their names if most have no clock of their
-- own and one time for all. Any other tag whose values repeat tells the series apart. `by_tags` is NULL if none does.
CREATE MACRO _default_series() AS TABLE
WITH timed_runs AS (
    SELECT tags, if(captured_at_from = 'capture', NULL, captured_at) AS guessed_at FROM runs WHERE 'no timings' NOT IN lacks
),
common_tags AS (
    SELECT
        tag.key, count(DISTINCT tag.value) AS value_count, count(*) AS run_count,
        list_position(
            ['night', 'date', 'day', 'ds', 'dt', 'week', 'build', 'commit', 'sha', 'revision', 'version', 'pr'], lower(tag.key)
        ) AS order_rank
    FROM (SELECT unnest(map_entries(tags)) AS tag FROM timed_runs)
    -- The hosts of a capture belong to one point of one series.
    WHERE tag.key NOT IN ('capture', 'host', 'rank', 'world_size')
    GROUP BY tag.key
    HAVING 2 * count(*) >= (SELECT count(*) FROM timed_runs)
)
SELECT
    -- A tag with a single value tells nothing apart, but it can name the only series.
    coalesce(
        list(key ORDER BY key) FILTER (order_rank IS NULL AND value_count BETWEEN 2 AND run_count / 2),
        list(key ORDER BY key) FILTER (order_rank IS NULL AND value_count = 1)[:1]
    ) AS by_tags,
    coalesce(
        arg_min(key, order_rank) FILTER (value_count > 1),
        (
            SELECT if(2 * count(guessed_at) > count(*) AND max(guessed_at) < min(guessed_at) + _one_moment(), 'run', 'captured_at')
            FROM timed_runs
        )
    ) AS over_name
FROM common_tags;
