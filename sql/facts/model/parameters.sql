-- Which of a model's variables and constants are its parameters.

-- Every variable or weight, with `is_parameter`. A file that marks its trainable variables is believed. In any other,
-- counters, an optimizer's state and a normalisation's moving statistics are told by their types and usual names.
CREATE VIEW _weights AS
WITH variable_types AS (
    SELECT run, node_id, type AS dtype FROM attrs WHERE name = 'dtype'
),
-- A run without signatures, such as a timed one or a ProfileProto, has only its nodes to go by.
variable_nodes AS (
    SELECT run, node_id, name, dtype, nullif(shape, []) AS shape, '_trainable_variables' IN op_types AS is_trainable
    FROM nodes
    LEFT JOIN variable_types USING (run, node_id)
    ANTI JOIN signatures USING (run)
    WHERE is_trainable OR true_op IN ('Variable', 'VariableV2', 'VarHandleOp')
),
all_weights AS NOT MATERIALIZED (
    SELECT *, 0 AS signature_id FROM variable_nodes
    UNION ALL BY NAME
    SELECT * EXCLUDE (run_id) FROM weights
),
-- An optimizer's slot is named under the variable that it serves, as in `dense/kernel/Adam`. So each weight is listed
-- under its own name and under its scope, and a slot is one whose scope is also a name.
listed_weights AS (
    SELECT *, unnest([name, regexp_extract(name, '^(.*)/', 1)]) AS listed_under FROM all_weights
),
judged_weights AS (
    SELECT
        *,
        bool_or(is_trainable) OVER (PARTITION BY run, signature_id) AS has_marks,
        bool_or(name = listed_under) OVER (PARTITION BY run, signature_id, listed_under)
        OR regexp_matches(name, '(^|/)(global_step|beta\d_power(_\d+)?|learning_rate|iter(ations?)?)$')
        OR regexp_matches(name, '(?i)^(training\w*/)?(n?adam(w|ax)?|sgd|rmsprop|ada(grad|delta)|ftrl|lamb)(_\d+)?/')
        OR coalesce(regexp_full_match(dtype, 'DT_(U?INT(32|64)|BOOL|STRING)(_REF)?'), false) AS is_bookkeeping
    FROM listed_weights
    QUALIFY name <> listed_under
)
SELECT
    run, signature_id, node_id, name,
    _elements(shape) AS elements,
    elements * _type_bytes(_number_type(dtype)) AS bytes,
    CASE
        WHEN has_marks THEN is_trainable
        ELSE is_constant IS TRUE OR NOT regexp_matches(name, 'moving_(mean|variance)$')
    END AS is_parameter
FROM judged_weights
WHERE is_trainable OR is_constant OR NOT is_bookkeeping;

-- The parameters of the default signature, by the node that holds them.
CREATE VIEW _node_parameters AS
SELECT run, node_id, elements AS parameters FROM _weights WHERE signature_id = 0 AND is_parameter;
