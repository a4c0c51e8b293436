-- What `diff` and the report measure, for every kind of run.

CREATE MACRO _parent_scope(name) AS CASE WHEN '/' IN name THEN regexp_replace(name, '/[^/]*$', '') END;

CREATE VIEW _costed_nodes AS
WITH trained AS (
    SELECT run, node_id, elements AS parameters FROM _weights WHERE signature_id = 0 AND is_parameter
)
SELECT
    run, node_id, name, scope_position, code_position, parameters,
    -- A name without a scope is a better label than none, and TensorFlow names a node after its op by default.
    coalesce(true_op, if('/' IN name, 'Unknown', name)) AS op
FROM nodes
LEFT JOIN trained USING (run, node_id);

-- One row per node and step. A run without steps has its static FLOPs, under the step NULL.
CREATE VIEW _node_costs AS
SELECT
    run, step, node_id,
    sum(micros) AS micros, sum(bytes)::DOUBLE AS bytes, sum(float_ops) AS float_ops,
    sum(uncounted) AS uncounted, sum(trust) AS trust
FROM (
    SELECT run, step, node_id, self_picos / 1e6 AS micros
    FROM _op_intervals
    WHERE step IS NOT NULL AND activity <> 'background'
    UNION ALL BY NAME
    SELECT run, step, node_id, bytes FROM _node_bytes WHERE bytes > 0
    UNION ALL BY NAME
    SELECT run, step, node_id, float_ops, uncounted, trust FROM _weighed_calls
)
GROUP BY run, step, node_id;

-- The steps to compare, which are the steady ones. It does not read `steps`, which would count the FLOPs a second time.
CREATE VIEW _compared_steps AS
SELECT run, step, period_micros, peak_bytes
FROM _listed_steps
LEFT JOIN _step_times USING (run, step)
LEFT JOIN _step_peak_bytes USING (run, step)
WHERE is_steady IS NOT false;
