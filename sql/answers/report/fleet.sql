-- The lake's runs in all, and those that are in no series.
SELECT
    count(*) AS runs,
    count(*) FILTER ('no timings' NOT IN lacks) AS timed_runs,
    strftime(min(captured_at), '%Y-%m-%d') AS first_day,
    strftime(max(captured_at), '%Y-%m-%d') AS last_day,
    (SELECT left_out FROM _trend_coverage($by, $over)) AS left_out,
    _listed(list_sort(list_distinct(flatten(list(map_keys(tags)))))) AS tags
FROM runs;
