-- What each run computed. A row is one op with its shapes and attributes, as in `op_calls`. Its `uses` list how often
-- the node ran that op in each step, so that a formula is worked out once for all steps.

CREATE VIEW _stored_calls AS
WITH step_uses AS (
    SELECT run, call_id, step, node_id, count(*) AS executions FROM node_stats WHERE call_id IS NOT NULL GROUP BY ALL
),
call_uses AS (
    SELECT run, call_id, any_value(node_id) AS node_id, list({'step': step, 'executions': executions}) AS uses
    FROM step_uses
    GROUP BY run, call_id
)
SELECT
    c.* EXCLUDE (run_id, call_id, node_id, static_count),
    coalesce(call_uses.node_id, c.node_id) AS node_id,
    coalesce(uses, [{'step': NULL, 'executions': static_count}]) AS uses
FROM op_calls c
LEFT JOIN call_uses USING (run, call_id);

-- `hides_work` says why an op stands for work that is missing from the count, or miscounted.
-- StepStats has no entry for the ops in a loop that was not lowered to Switch and Merge. An XSpace has them.
CREATE VIEW _calls AS
SELECT *, CASE
    WHEN regexp_full_match(op, '(Stateless)?While|For') AND uses[1].step IS NOT NULL
    THEN 'its loop''s body leaves no record'
    WHEN gap = 'call' THEN gap_reason
    -- Release 1.0.0 counted every op of a graph once. That misleads if it has loops, branches, random initializers, or
    -- a second signature, which makes a fourth call beside the first one, saving and restoring.
    WHEN NOT has_run_time_shapes AND signature_id IS NULL AND uses[1].step IS NULL AND (
        regexp_full_match(op, '(Stateless)?(While|If|Case|Random.*|TruncatedNormal.*)|Merge')
        OR name = 'StatefulPartitionedCall_3'
    ) THEN 'an older release counted every op of the graph once; `proflake refresh` counts what the outputs need'
END AS hides_work
FROM (FROM _stored_calls UNION ALL BY NAME FROM _profile_calls)
UNION ALL BY NAME FROM _xspace_calls;
