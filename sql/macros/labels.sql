-- The op type under which every view, the summary, the page and the comparisons list a node.
CREATE MACRO _op_label(true_op) AS coalesce(true_op, 'Unknown');
