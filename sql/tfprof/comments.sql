-- What the columns of tfprof's views mean.

COMMENT ON VIEW tfprof_scope IS
    'tfprof''s scope view, averaged over steps. One row for the root, and one per scope or node of the tree of names.';
COMMENT ON MACRO TABLE tfprof_scope IS 'The view of that name for one run or all, with tfprof''s options.';
COMMENT ON COLUMN tfprof_scope.position IS 'The row''s place in tfprof''s output, the root being 0.';
COMMENT ON COLUMN tfprof_scope.parent_position IS 'The position of its parent; NULL at the root.';
COMMENT ON COLUMN tfprof_scope.depth IS 'Its distance from the root.';
COMMENT ON COLUMN tfprof_scope.name IS 'The full name of the scope or node, or `_TFProfRoot`.';
COMMENT ON COLUMN tfprof_scope.run_count IS 'Executions: this node alone.';
COMMENT ON COLUMN tfprof_scope.exec_micros IS 'CPU plus accelerator time, in microseconds: this node alone.';
COMMENT ON COLUMN tfprof_scope.accelerator_exec_micros IS 'Accelerator time, in microseconds: this node alone.';
COMMENT ON COLUMN tfprof_scope.cpu_exec_micros IS 'CPU time, in microseconds: this node alone.';
COMMENT ON COLUMN tfprof_scope.requested_bytes IS 'Bytes requested: this node alone.';
COMMENT ON COLUMN tfprof_scope.peak_bytes IS 'Peak bytes, added up: this node alone.';
COMMENT ON COLUMN tfprof_scope.residual_bytes IS 'Bytes still held at the end: this node alone.';
COMMENT ON COLUMN tfprof_scope.output_bytes IS 'Bytes of outputs: this node alone.';
COMMENT ON COLUMN tfprof_scope.parameters IS 'Parameters: this node alone.';
COMMENT ON COLUMN tfprof_scope.float_ops IS 'Floating-point operations: this node alone.';
COMMENT ON COLUMN tfprof_scope.total_run_count IS 'Executions: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_exec_micros IS 'CPU plus accelerator time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_accelerator_exec_micros IS 'Accelerator time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_cpu_exec_micros IS 'CPU time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_requested_bytes IS 'Bytes requested: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_peak_bytes IS 'Peak bytes, added up: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_residual_bytes IS 'Bytes still held at the end: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_output_bytes IS 'Bytes of outputs: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_parameters IS 'Parameters: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_float_ops IS 'Floating-point operations: with all below it.';
COMMENT ON COLUMN tfprof_scope.total_definition_count IS 'How many scopes and nodes the totals cover.';

COMMENT ON VIEW tfprof_graph IS
    'tfprof''s graph view, averaged over steps. One row for the root, and one per node, hung under the first consumer that reaches it.';
COMMENT ON MACRO TABLE tfprof_graph IS 'The view of that name for one run or all, with tfprof''s options.';
COMMENT ON COLUMN tfprof_graph.position IS 'The row''s place in tfprof''s output, the root being 0.';
COMMENT ON COLUMN tfprof_graph.parent_position IS 'The position of its parent; NULL at the root.';
COMMENT ON COLUMN tfprof_graph.depth IS 'Its distance from the root.';
COMMENT ON COLUMN tfprof_graph.name IS 'The node''s name, or `_TFProfRoot`.';
COMMENT ON COLUMN tfprof_graph.run_count IS 'Executions: this node alone.';
COMMENT ON COLUMN tfprof_graph.exec_micros IS 'CPU plus accelerator time, in microseconds: this node alone.';
COMMENT ON COLUMN tfprof_graph.accelerator_exec_micros IS 'Accelerator time, in microseconds: this node alone.';
COMMENT ON COLUMN tfprof_graph.cpu_exec_micros IS 'CPU time, in microseconds: this node alone.';
COMMENT ON COLUMN tfprof_graph.requested_bytes IS 'Bytes requested: this node alone.';
COMMENT ON COLUMN tfprof_graph.peak_bytes IS 'Peak bytes, added up: this node alone.';
COMMENT ON COLUMN tfprof_graph.residual_bytes IS 'Bytes still held at the end: this node alone.';
COMMENT ON COLUMN tfprof_graph.output_bytes IS 'Bytes of outputs: this node alone.';
COMMENT ON COLUMN tfprof_graph.parameters IS 'Parameters: this node alone.';
COMMENT ON COLUMN tfprof_graph.float_ops IS 'Floating-point operations: this node alone.';
COMMENT ON COLUMN tfprof_graph.total_run_count IS 'Executions: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_exec_micros IS 'CPU plus accelerator time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_accelerator_exec_micros IS 'Accelerator time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_cpu_exec_micros IS 'CPU time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_requested_bytes IS 'Bytes requested: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_peak_bytes IS 'Peak bytes, added up: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_residual_bytes IS 'Bytes still held at the end: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_output_bytes IS 'Bytes of outputs: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_parameters IS 'Parameters: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_float_ops IS 'Floating-point operations: with all below it.';
COMMENT ON COLUMN tfprof_graph.total_definition_count IS 'How many scopes and nodes the totals cover.';

COMMENT ON VIEW tfprof_op IS
    'tfprof''s op view, averaged over steps. One row for the root, and one per op type.';
COMMENT ON MACRO TABLE tfprof_op IS 'The view of that name for one run or all, with tfprof''s options.';
COMMENT ON COLUMN tfprof_op.position IS 'The row''s place in tfprof''s output, the root being 0.';
COMMENT ON COLUMN tfprof_op.parent_position IS 'The position of its parent; NULL at the root.';
COMMENT ON COLUMN tfprof_op.depth IS 'Its distance from the root.';
COMMENT ON COLUMN tfprof_op.name IS 'The op type, or `_TFProfRoot`.';
COMMENT ON COLUMN tfprof_op.exec_micros IS 'CPU plus accelerator time, in microseconds: nodes of this type.';
COMMENT ON COLUMN tfprof_op.accelerator_exec_micros IS 'Accelerator time, in microseconds: nodes of this type.';
COMMENT ON COLUMN tfprof_op.cpu_exec_micros IS 'CPU time, in microseconds: nodes of this type.';
COMMENT ON COLUMN tfprof_op.requested_bytes IS 'Bytes requested: nodes of this type.';
COMMENT ON COLUMN tfprof_op.peak_bytes IS 'Peak bytes, added up: nodes of this type.';
COMMENT ON COLUMN tfprof_op.residual_bytes IS 'Bytes still held at the end: nodes of this type.';
COMMENT ON COLUMN tfprof_op.output_bytes IS 'Bytes of outputs: nodes of this type.';
COMMENT ON COLUMN tfprof_op.parameters IS 'Parameters: nodes of this type.';
COMMENT ON COLUMN tfprof_op.float_ops IS 'Floating-point operations: nodes of this type.';
COMMENT ON COLUMN tfprof_op.total_exec_micros IS
    'CPU plus accelerator time, in microseconds. CUMULATIVE: this type and all later rows.';
COMMENT ON COLUMN tfprof_op.total_accelerator_exec_micros IS
    'Accelerator time, in microseconds. CUMULATIVE: this type and all later rows.';
COMMENT ON COLUMN tfprof_op.total_cpu_exec_micros IS
    'CPU time, in microseconds. CUMULATIVE: this type and all later rows.';
COMMENT ON COLUMN tfprof_op.total_requested_bytes IS 'Bytes requested. CUMULATIVE: this type and all later rows.';
COMMENT ON COLUMN tfprof_op.total_peak_bytes IS 'Peak bytes, added up. CUMULATIVE: this type and all later rows.';
COMMENT ON COLUMN tfprof_op.total_residual_bytes IS
    'Bytes still held at the end. CUMULATIVE: this type and all later rows.';
COMMENT ON COLUMN tfprof_op.total_output_bytes IS 'Bytes of outputs. CUMULATIVE: this type and all later rows.';
COMMENT ON COLUMN tfprof_op.total_parameters IS 'Parameters. CUMULATIVE: this type and all later rows.';
COMMENT ON COLUMN tfprof_op.total_float_ops IS 'Floating-point operations. CUMULATIVE: this type and all later rows.';

COMMENT ON VIEW tfprof_code IS
    'tfprof''s code view, averaged over steps. One row for the root, and one per Python frame of the merged stacks; none for a run without traces.';
COMMENT ON MACRO TABLE tfprof_code IS 'The view of that name for one run or all, with tfprof''s options.';
COMMENT ON COLUMN tfprof_code.position IS 'The row''s place in tfprof''s output, the root being 0.';
COMMENT ON COLUMN tfprof_code.parent_position IS 'The position of its parent; NULL at the root.';
COMMENT ON COLUMN tfprof_code.depth IS 'Its distance from the root.';
COMMENT ON COLUMN tfprof_code.name IS 'The frame, as `file:lineno:function`, or `_TFProfRoot`.';
COMMENT ON COLUMN tfprof_code.exec_micros IS
    'CPU plus accelerator time, in microseconds: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.accelerator_exec_micros IS
    'Accelerator time, in microseconds: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.cpu_exec_micros IS 'CPU time, in microseconds: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.requested_bytes IS 'Bytes requested: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.peak_bytes IS 'Peak bytes, added up: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.residual_bytes IS 'Bytes still held at the end: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.output_bytes IS 'Bytes of outputs: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.parameters IS 'Parameters: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.float_ops IS 'Floating-point operations: nodes that this frame creates itself.';
COMMENT ON COLUMN tfprof_code.total_exec_micros IS 'CPU plus accelerator time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_code.total_accelerator_exec_micros IS 'Accelerator time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_code.total_cpu_exec_micros IS 'CPU time, in microseconds: with all below it.';
COMMENT ON COLUMN tfprof_code.total_requested_bytes IS 'Bytes requested: with all below it.';
COMMENT ON COLUMN tfprof_code.total_peak_bytes IS 'Peak bytes, added up: with all below it.';
COMMENT ON COLUMN tfprof_code.total_residual_bytes IS 'Bytes still held at the end: with all below it.';
COMMENT ON COLUMN tfprof_code.total_output_bytes IS 'Bytes of outputs: with all below it.';
COMMENT ON COLUMN tfprof_code.total_parameters IS 'Parameters: with all below it.';
COMMENT ON COLUMN tfprof_code.total_float_ops IS 'Floating-point operations: with all below it.';
