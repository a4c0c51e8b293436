-- tfprof's op report, as a macro that takes its options and as a view.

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

-- Summarized: tfprof_op
CREATE VIEW tfprof_op AS FROM _tfprof_chain(NULL, _tfprof_defaults());
