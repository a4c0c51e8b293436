-- The nodes that the report measures.

CREATE VIEW _costed_nodes AS
WITH trained AS (
    SELECT run, node_id, elements AS parameters FROM _weights WHERE signature_id = 0 AND is_parameter
)
SELECT run, node_id, name, scope_position, code_position, parameters, _op_label(true_op) AS op
FROM nodes
LEFT JOIN trained USING (run, node_id);
