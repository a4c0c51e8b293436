-- The figures of each side of a `diff`, from the pooled steps of its runs.

-- One row per side, `level` and `name`, also where the side has no such op type or scope. `times` and `shares` are as
-- in `_cost_samples`, but the step's `times` are its periods. The figures are medians.
CREATE MACRO _diff_samples(base, new) AS TABLE
WITH compared AS (
    FROM _compared_runs(base, new)
), samples AS (
    -- `compared` comes first because DuckDB, when it creates a macro, plans the views until it meets a parameter.
    FROM (SELECT member.side, member.run FROM (SELECT unnest(members) AS member FROM compared))
    JOIN (FROM _cost_samples WHERE _may_match(run, base || new)) USING (run)
),
-- A run without timings counts only if its side has none. Its nodes and parameters count in any case.
counted_runs AS (
    SELECT side, run, list_count(periods) > 0 OR sum(list_count(periods)) OVER (PARTITION BY side) = 0 AS is_counted
    FROM samples
    WHERE level = 'step'
), pools AS (
    SELECT
        side, level, name, max(parameters) AS parameters, sum(sampled) FILTER (is_counted)::BIGINT AS sampled,
        flatten(list(COLUMNS(['times', 'shares', 'sizes', 'flops', 'periods', 'peaks', 'step_flops'])) FILTER (is_counted))
    FROM samples
    JOIN counted_runs USING (side, run)
    GROUP BY side, level, name
), side_totals AS (
    SELECT
        side, sampled, list_count(periods) AS steps, greatest(list_median(periods), list_median(times)) AS step_micros,
        list_count(times) > 0 AS has_micros, list_count(sizes) > 0 AS has_bytes, list_count(flops) > 0 AS has_float_ops,
        parameters IS NOT NULL AS has_parameters, can_compare, can_pass
    FROM pools, compared
    WHERE level = 'step'
)
SELECT
    side, level, name, steps, step_micros, can_compare, can_pass, stale_runs,
    pools.name IS NOT NULL AS is_present,
    CASE WHEN level = 'step' THEN periods WHEN level = 'op' AND has_micros THEN coalesce(times, []) END AS times,
    CASE WHEN level = 'step' THEN list_median(periods)
         WHEN level = 'part' THEN list_median(pools.times)
         WHEN has_micros THEN _median_per_step(pools.times, side_totals.sampled)
    END AS micros,
    coalesce(shares, []) AS shares,
    CASE WHEN has_bytes THEN _median_per_step(sizes, side_totals.sampled) END AS bytes,
    list_median(peaks) AS peak_bytes,
    CASE WHEN level = 'step' THEN list_median(step_flops)
         WHEN has_float_ops THEN _median_per_step(flops, side_totals.sampled)
    END AS float_ops,
    CASE WHEN has_parameters THEN coalesce(parameters, 0) END AS parameters
FROM side_totals
CROSS JOIN (SELECT DISTINCT level, name FROM pools)
LEFT JOIN pools USING (side, level, name)
LEFT JOIN (SELECT 'step' AS level, stale_runs FROM compared) USING (level);
