-- The public face of tfprof's four views. Each is a macro with tfprof's options, and a view of it without any.
--
-- `(SELECT run)` adds nothing to the result. Its type is unknown until the call, so DuckDB does not bind the rest when
-- it creates the macro, and would otherwise refuse the columns named `run` and `step` for clashing with the parameters.

CREATE MACRO _tfprof_options(
    step, max_depth, order_by, account_displayed_op_only, min_bytes, min_peak_bytes, min_residual_bytes,
    min_output_bytes, min_micros, min_accelerator_micros, min_cpu_micros, min_params, min_float_ops, min_occurrence,
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes) AS {
    'step': step::BIGINT,
    'max_depth': max_depth::BIGINT,
    'order_by': order_by::VARCHAR,
    'account_displayed_op_only': account_displayed_op_only::BOOLEAN,
    'min_bytes': min_bytes::BIGINT,
    'min_peak_bytes': min_peak_bytes::BIGINT,
    'min_residual_bytes': min_residual_bytes::BIGINT,
    'min_output_bytes': min_output_bytes::BIGINT,
    'min_micros': min_micros::BIGINT,
    'min_accelerator_micros': min_accelerator_micros::BIGINT,
    'min_cpu_micros': min_cpu_micros::BIGINT,
    'min_params': min_params::BIGINT,
    'min_float_ops': min_float_ops::BIGINT,
    'min_occurrence': min_occurrence::BIGINT,
    'account_type_regexes': account_type_regexes::VARCHAR[],
    'start_name_regexes': start_name_regexes::VARCHAR[],
    'trim_name_regexes': trim_name_regexes::VARCHAR[],
    'show_name_regexes': show_name_regexes::VARCHAR[],
    'hide_name_regexes': hide_name_regexes::VARCHAR[]
};

CREATE MACRO tfprof_scope(
    run := NULL, step := -1, max_depth := 2147483647, order_by := 'name', account_displayed_op_only := false,
    min_bytes := 0, min_peak_bytes := 0, min_residual_bytes := 0, min_output_bytes := 0, min_micros := 0,
    min_accelerator_micros := 0, min_cpu_micros := 0, min_params := 0, min_float_ops := 0, min_occurrence := 0,
    account_type_regexes := ['.*'], start_name_regexes := ['.*'], trim_name_regexes := [],
    show_name_regexes := ['.*'], hide_name_regexes := []
) AS TABLE
SELECT v.* EXCLUDE (vertex)
FROM (SELECT run) CROSS JOIN _tfprof_tree('scope', run, _tfprof_options(
    step, max_depth, order_by, account_displayed_op_only, min_bytes, min_peak_bytes, min_residual_bytes,
    min_output_bytes, min_micros, min_accelerator_micros, min_cpu_micros, min_params, min_float_ops, min_occurrence,
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes)) v;

CREATE VIEW tfprof_scope AS FROM tfprof_scope();

CREATE MACRO tfprof_graph(
    run := NULL, step := -1, max_depth := 2147483647, order_by := 'name', account_displayed_op_only := false,
    min_bytes := 0, min_peak_bytes := 0, min_residual_bytes := 0, min_output_bytes := 0, min_micros := 0,
    min_accelerator_micros := 0, min_cpu_micros := 0, min_params := 0, min_float_ops := 0, min_occurrence := 0,
    account_type_regexes := ['.*'], start_name_regexes := ['.*'], trim_name_regexes := [],
    show_name_regexes := ['.*'], hide_name_regexes := []
) AS TABLE
SELECT v.* EXCLUDE (vertex)
FROM (SELECT run) CROSS JOIN _tfprof_tree('graph', run, _tfprof_options(
    step, max_depth, order_by, account_displayed_op_only, min_bytes, min_peak_bytes, min_residual_bytes,
    min_output_bytes, min_micros, min_accelerator_micros, min_cpu_micros, min_params, min_float_ops, min_occurrence,
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes)) v;

CREATE VIEW tfprof_graph AS FROM tfprof_graph();

CREATE MACRO tfprof_op(
    run := NULL, step := -1, max_depth := 2147483647, order_by := 'name', account_displayed_op_only := false,
    min_bytes := 0, min_peak_bytes := 0, min_residual_bytes := 0, min_output_bytes := 0, min_micros := 0,
    min_accelerator_micros := 0, min_cpu_micros := 0, min_params := 0, min_float_ops := 0, min_occurrence := 0,
    account_type_regexes := ['.*'], start_name_regexes := ['.*'], trim_name_regexes := [],
    show_name_regexes := ['.*'], hide_name_regexes := []
) AS TABLE
SELECT v.*
FROM (SELECT run) CROSS JOIN _tfprof_chain(run, _tfprof_options(
    step, max_depth, order_by, account_displayed_op_only, min_bytes, min_peak_bytes, min_residual_bytes,
    min_output_bytes, min_micros, min_accelerator_micros, min_cpu_micros, min_params, min_float_ops, min_occurrence,
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes)) v;

CREATE VIEW tfprof_op AS FROM tfprof_op();

CREATE MACRO tfprof_code(
    run := NULL, step := -1, max_depth := 2147483647, order_by := 'name', account_displayed_op_only := false,
    min_bytes := 0, min_peak_bytes := 0, min_residual_bytes := 0, min_output_bytes := 0, min_micros := 0,
    min_accelerator_micros := 0, min_cpu_micros := 0, min_params := 0, min_float_ops := 0, min_occurrence := 0,
    account_type_regexes := ['.*'], start_name_regexes := ['.*'], trim_name_regexes := [],
    show_name_regexes := ['.*'], hide_name_regexes := []
) AS TABLE
SELECT v.* EXCLUDE (vertex, run_count, total_run_count, total_definition_count)
FROM (SELECT run) CROSS JOIN _tfprof_tree('code', run, _tfprof_options(
    step, max_depth, order_by, account_displayed_op_only, min_bytes, min_peak_bytes, min_residual_bytes,
    min_output_bytes, min_micros, min_accelerator_micros, min_cpu_micros, min_params, min_float_ops, min_occurrence,
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes)) v;

CREATE VIEW tfprof_code AS FROM tfprof_code();
