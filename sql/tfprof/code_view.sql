-- tfprof's code report, as a macro that takes its options and as a view.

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
