-- The flame graph of a model's scopes, those inside its functions included.
WITH paths AS (
    SELECT op, float_ops, parameters, string_split(name, '/') AS path
    FROM _node_means
    WHERE run = $run AND (float_ops > 0 OR parameters > 0)
),
-- An op counts for each scope on the way to its name, down to the hundredth.
totals AS (
    SELECT
        path[:depth] AS scope, any_value(op) FILTER (depth = len(path)) AS op,
        coalesce(sum(float_ops), 0) AS float_ops, coalesce(sum(parameters), 0) AS parameters
    FROM (SELECT *, unnest(generate_series(0, least(len(path), 100))) AS depth FROM paths)
    GROUP BY scope
)
SELECT len(scope) AS depth, coalesce(scope[-1], 'all') AS name, op, float_ops, parameters
FROM totals
-- Leave out what has less than a 100,000th of both figures.
QUALIFY float_ops > max(float_ops) OVER () / 1e5 OR parameters > max(parameters) OVER () / 1e5
ORDER BY scope;
