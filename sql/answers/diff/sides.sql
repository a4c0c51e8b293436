-- Which runs `diff` compares.

-- True of every name that one of the patterns can match, and of few others. It is a range because DuckDB carries only
-- comparisons through joins, down to where they keep a client of the exported script from reading other runs.
CREATE MACRO _may_match(name, patterns) AS
name >= list_min([regexp_replace(pattern, '(?s)[*?[\\].*', '') FOR pattern IN patterns])
AND name <= list_max([regexp_replace(pattern, '(?s)[*?[\\].*', chr(1114111)) FOR pattern IN patterns]);

-- A run's exact name wins over its meaning as a glob, since names may hold brackets.
CREATE MACRO _matching(names, patterns) AS
list_distinct(flatten([
    CASE WHEN pattern IN names THEN [pattern] ELSE coalesce(
        nullif([name FOR name IN names IF regexp_matches(pattern, '[*?[]') AND name GLOB pattern], []),
        error(concat('no run matches "', pattern, '"; the runs are: ', _listed(names))))
    END FOR pattern IN patterns]));

-- One row per side and run. A run that both sides match belongs to the one that matches fewer, so that `nightly/*`
-- against `nightly/today` compares today with the other nights.
CREATE MACRO _diff_sides(base, new) AS TABLE
WITH matched AS (
    SELECT _matching(names, base) AS base_runs, _matching(names, new) AS new_runs
    FROM (SELECT list(run ORDER BY run) AS names FROM runs)
)
SELECT side, unnest(members) AS run
FROM (
    SELECT unnest(['base', 'new']) AS side, unnest([
        [name FOR name IN base_runs IF len(base_runs) <= len(new_runs) OR name NOT IN new_runs],
        [name FOR name IN new_runs IF len(new_runs) <= len(base_runs) OR name NOT IN base_runs]
    ]) AS members
    FROM matched
);

-- One row. `members` lists the runs to compare, each with its side. Across an upgrade, they are those of the latest
-- revision that both sides have. If there is none, every run stays, so that each side still has its own figures.
-- The gate cannot pass unless that revision is the latest of `new`, or it would vouch for runs that it has not seen.
CREATE MACRO _compared_runs(base, new) AS TABLE
WITH revisions AS (
    SELECT
        list({'side': side, 'run': run, 'revision': _revision(revision)}) AS all_members,
        _spans_an_upgrade(kind, revision, steps) AS is_mixed,
        list(_revision(revision)) FILTER (side = 'base') AS of_base,
        list(_revision(revision)) FILTER (side = 'new') AS of_new,
        max(_revision(revision)) AS latest
    FROM _diff_sides(base, new)
    JOIN runs USING (run)
)
SELECT
    [member FOR member IN all_members IF NOT is_mixed OR shared IS NULL OR member.revision = shared] AS members,
    NOT is_mixed OR shared IS NOT NULL AS can_compare,
    NOT is_mixed OR shared IS NOT DISTINCT FROM list_max(of_new) AS can_pass,
    list_sort(list_distinct([member.run FOR member IN all_members IF is_mixed AND member.revision < latest])) AS stale_runs
FROM (SELECT *, list_max(list_intersect(of_base, of_new)) AS shared FROM revisions);
