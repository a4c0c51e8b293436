-- What `diff` compares: for each side, the figures of every step, in all and by op type and scope.

-- True of every name that one of the patterns can match, and of few others. It is a range because DuckDB carries only
-- comparisons through joins, down to where they keep a client of the exported script from reading other runs.
CREATE MACRO _may_match(name, patterns) AS
name >= list_min([regexp_replace(pattern, '(?s)[*?[\\].*', '') FOR pattern IN patterns])
AND name <= list_max([regexp_replace(pattern, '(?s)[*?[\\].*', chr(1114111)) FOR pattern IN patterns]);

-- A run's exact name wins over its meaning as a glob, since names may hold brackets.
CREATE MACRO _matching(names, patterns) AS
list_distinct(flatten([
    CASE WHEN pattern IN names THEN [pattern] ELSE coalesce(
        nullif([name FOR name IN names IF name GLOB pattern], []),
        error(concat('no run matches "', pattern, '"; the runs are: ', _listed(names))))
    END FOR pattern IN patterns]));

-- Each side's runs. A run that both sides match belongs to the one that matches fewer, so that
-- `nightly/*` against `nightly/today` compares today with the other nights.
CREATE MACRO _diff_sides(base, new) AS TABLE
WITH matched AS (
    SELECT _matching(names, base) AS base_runs, _matching(names, new) AS new_runs
    FROM (SELECT list(run ORDER BY run) AS names FROM runs)
)
SELECT unnest(['base', 'new']) AS side, unnest([
    [name FOR name IN base_runs IF len(base_runs) <= len(new_runs) OR name NOT IN new_runs],
    [name FOR name IN new_runs IF len(new_runs) <= len(base_runs) OR name NOT IN base_runs]
]) AS members
FROM matched;

-- What a node counts towards: the whole step, its op type, and every scope on the way to its name. The scopes end at
-- the 32nd, because their names take space by the square of the depth.
CREATE MACRO _parts_of(op, path) AS
[{level: 'step', name: 'step'}, {level: 'op', name: op}]
|| [{level: 'scope', name: array_to_string(path[:depth], '/')} FOR depth IN range(1, least(len(path), 33)) || [len(path)]];

-- One row per side, `level` and `name`, also where the side has no such part. `times` and `shares` (of the step's op
-- time) have an item per step in which it ran, and the figures are medians.
CREATE MACRO _diff_samples(base, new) AS TABLE
WITH sides AS (
    SELECT side, unnest(members) AS run FROM _diff_sides(base, new)
),
-- A run without timings counts only if its side has none.
samples AS (
    SELECT *, row_number() OVER () AS sample_id
    FROM sides
    JOIN (
        SELECT 'base' AS side, * FROM _compared_steps WHERE _may_match(run, base)
        UNION ALL SELECT 'new', * FROM _compared_steps WHERE _may_match(run, new)
    ) USING (side, run)
    QUALIFY period_micros IS NOT NULL OR count(period_micros) OVER (PARTITION BY side) = 0
),
node_parts AS (
    SELECT run, node_id, parameters, unnest(_parts_of(op, string_split(name, '/')), recursive := true)
    FROM (FROM _costed_nodes WHERE _may_match(run, base) UNION FROM _costed_nodes WHERE _may_match(run, new))
    WHERE run IN (SELECT run FROM sides)
),
parts AS (
    SELECT *, row_number() OVER () AS part_id
    FROM (SELECT level, name FROM node_parts UNION SELECT 'step', 'step')
),
costs AS (
    SELECT c.side, sample_id, c.run, node_id, micros, bytes, float_ops, uncounted, trust
    FROM (
        SELECT 'base' AS side, * FROM _node_costs WHERE _may_match(run, base)
        UNION ALL SELECT 'new', * FROM _node_costs WHERE _may_match(run, new)
    ) c
    JOIN samples s ON c.side = s.side AND c.run = s.run AND c.step IS NOT DISTINCT FROM s.step
),
step_totals AS (
    SELECT
        sample_id, sum(micros) AS op_micros, sum(bytes) AS op_bytes, sum(float_ops) AS op_float_ops,
        _total_float_ops(float_ops, uncounted, trust) AS step_float_ops
    FROM costs
    GROUP BY sample_id
),
side_totals AS (
    SELECT
        side, count(*) AS sample_count, count(period_micros) AS steps, list(period_micros) AS periods,
        median(peak_bytes) AS peak_bytes, median(step_float_ops) AS float_ops,
        greatest(median(period_micros), median(op_micros)) AS step_micros,
        count(op_micros) > 0 AS has_micros, count(op_bytes) > 0 AS has_bytes, count(op_float_ops) > 0 AS has_float_ops
    FROM samples
    LEFT JOIN step_totals USING (sample_id)
    GROUP BY side
),
-- Rounded to picoseconds, or the order in which floats were added would show as a change.
part_costs AS (
    SELECT
        side, sample_id, part_id, round(sum(micros), 6) AS micros, sum(bytes) AS bytes, sum(float_ops) AS float_ops
    FROM costs
    JOIN (SELECT run, node_id, part_id FROM node_parts JOIN parts USING (level, name)) USING (run, node_id)
    GROUP BY side, sample_id, part_id
),
part_series AS (
    SELECT
        side, part_id,
        list(coalesce(micros, 0)) AS times,
        list(coalesce(micros / nullif(op_micros, 0), 0)) AS shares,
        list(coalesce(bytes, 0)) AS sizes,
        list(float_ops) AS flops
    FROM part_costs
    JOIN step_totals USING (sample_id)
    GROUP BY side, part_id
),
present_parts AS (
    SELECT side, level, name, max(parameters) AS parameters
    FROM (SELECT run, level, name, sum(parameters) AS parameters FROM node_parts GROUP BY run, level, name)
    JOIN sides USING (run)
    GROUP BY side, level, name
)
SELECT
    side, level, name, steps, step_micros,
    level = 'step' OR present_parts.name IS NOT NULL AS is_present,
    CASE WHEN level = 'step' THEN periods WHEN has_micros THEN coalesce(times, []) END AS times,
    CASE WHEN level = 'step' OR has_micros THEN _median_per_step(if(level = 'step', periods, times), sample_count)
    END AS micros,
    CASE WHEN level = 'op' THEN coalesce(shares, []) END AS shares,
    CASE WHEN has_bytes THEN _median_per_step(sizes, sample_count) END AS bytes,
    CASE WHEN level = 'step' THEN peak_bytes END AS peak_bytes,
    CASE WHEN level = 'step' THEN float_ops WHEN has_float_ops THEN _median_per_step(flops, sample_count)
    END AS float_ops,
    CASE WHEN count(parameters) OVER (PARTITION BY side) > 0 THEN coalesce(parameters, 0) END AS parameters
FROM (SELECT * EXCLUDE (periods) FROM side_totals)
CROSS JOIN parts
-- Joined to the step's row alone, or every part would get a copy of the list.
LEFT JOIN (SELECT side, 'step' AS level, periods FROM side_totals) USING (side, level)
LEFT JOIN part_series USING (side, part_id)
LEFT JOIN present_parts USING (side, level, name);
