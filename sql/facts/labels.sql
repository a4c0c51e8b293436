-- Each node with the labels by which the summary and the page add costs up: its op type, layer, phase and source line.
CREATE VIEW _labelled_nodes AS
SELECT run, node_id, _op_label(true_op) AS op, l.layer, l.phase, file, lineno, function
FROM nodes
JOIN node_layers l USING (run, node_id)
LEFT JOIN _user_lines USING (run, node_id);
