-- The public face of tfprof's four views. Each is a macro with tfprof's options, and a view without any. Only the
-- macro sorts its rows: people sum the view over many runs, which sorting would make twice as slow.
--
-- `(SELECT run)` adds nothing to the result. Its type is unknown until the call, so DuckDB does not bind the rest when
-- it creates the macro, and would otherwise refuse the columns named `run` and `step` for clashing with the parameters.

-- NULL stands for the default, as it does for the run.
CREATE MACRO _tfprof_options(
    step, max_depth, order_by, account_displayed_op_only, min_bytes, min_peak_bytes, min_residual_bytes,
    min_output_bytes, min_micros, min_accelerator_micros, min_cpu_micros, min_params, min_float_ops, min_occurrence,
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes) AS {
    'step': coalesce(step::BIGINT, -1),
    'max_depth': coalesce(max_depth::BIGINT, 2147483647),
    'order_by': coalesce(order_by::VARCHAR, 'name'),
    'account_displayed_op_only': coalesce(account_displayed_op_only::BOOLEAN, false),
    'min_bytes': coalesce(min_bytes::BIGINT, 0),
    'min_peak_bytes': coalesce(min_peak_bytes::BIGINT, 0),
    'min_residual_bytes': coalesce(min_residual_bytes::BIGINT, 0),
    'min_output_bytes': coalesce(min_output_bytes::BIGINT, 0),
    'min_micros': coalesce(min_micros::BIGINT, 0),
    'min_accelerator_micros': coalesce(min_accelerator_micros::BIGINT, 0),
    'min_cpu_micros': coalesce(min_cpu_micros::BIGINT, 0),
    'min_params': coalesce(min_params::BIGINT, 0),
    'min_float_ops': coalesce(min_float_ops::BIGINT, 0),
    'min_occurrence': coalesce(min_occurrence::BIGINT, 0),
    'account_type_regexes': coalesce(account_type_regexes::VARCHAR[], ['.*']),
    'start_name_regexes': coalesce(start_name_regexes::VARCHAR[], ['.*']),
    'trim_name_regexes': coalesce(trim_name_regexes::VARCHAR[], []),
    'show_name_regexes': coalesce(show_name_regexes::VARCHAR[], ['.*']),
    'hide_name_regexes': coalesce(hide_name_regexes::VARCHAR[], [])
};

CREATE MACRO _tfprof_defaults() AS _tfprof_options(
    NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);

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
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes)) v
ORDER BY v.run, v.position;

CREATE VIEW tfprof_scope AS SELECT * EXCLUDE (vertex) FROM _tfprof_tree('scope', NULL, _tfprof_defaults());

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
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes)) v
ORDER BY v.run, v.position;

CREATE VIEW tfprof_graph AS SELECT * EXCLUDE (vertex) FROM _tfprof_tree('graph', NULL, _tfprof_defaults());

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
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes)) v
ORDER BY v.run, v.position;

CREATE VIEW tfprof_op AS FROM _tfprof_chain(NULL, _tfprof_defaults());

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
    account_type_regexes, start_name_regexes, trim_name_regexes, show_name_regexes, hide_name_regexes)) v
ORDER BY v.run, v.position;

CREATE VIEW tfprof_code AS
SELECT * EXCLUDE (vertex, run_count, total_run_count, total_definition_count)
FROM _tfprof_tree('code', NULL, _tfprof_defaults());
