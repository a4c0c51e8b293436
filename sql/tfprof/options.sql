-- What tfprof's options mean. The private macros take them as one struct, `o`, and the run as `chosen` (NULL: all).
-- The public macros and views that call them are written by `_schema/tfprof_views.py`.

CREATE MACRO _is_regex(regex) AS try(regexp_full_match('', regex)) IS NOT NULL;

-- One constant alternation is compiled once, where a regex in a lambda is compiled for every row.
-- An invalid regex is left out, so that _tfprof_guard can name it. A regex that ends inside \Q gets its closing \E.
CREATE MACRO _any_of(regexes) AS array_to_string(
    ['(?:' || regex || if(_is_regex('(?:' || regex || ')'), ')', '\E)') FOR regex IN regexes IF _is_regex(regex)], '|');

CREATE MACRO _matches(text, regexes) AS
    CASE WHEN len(regexes) = 0 THEN false
         WHEN regexes = ['.*'] THEN true
         ELSE regexp_full_match(text, _any_of(regexes)) END;

-- How many of the regexes match one of the types. The op and code views count a node that many times.
CREATE MACRO _account_weight(types, regexes) AS
    CASE WHEN regexes = ['.*'] THEN 1
         WHEN NOT list_contains([_matches(type, regexes) FOR type IN types], true) THEN 0
         WHEN len(regexes) = 1 THEN 1
         ELSE len([1 FOR regex IN regexes IF list_contains([try(regexp_full_match(type, regex)) FOR type IN types], true)])
    END;

-- tfprof keeps max_depth in 32 bits, so that 2^31 shows only the root.
CREATE MACRO _max_depth(o) AS xor(o['max_depth'] & 4294967295, 2147483648) - 2147483648;

-- No metric is negative, so a minimum of 0 always passes, and DuckDB need not read that metric's column.
CREATE MACRO _reaches(metric, minimum) AS minimum <= 0 OR metric >= minimum;

-- Whether the row `t` is shown. The views differ in what they test against the last three minimums.
CREATE MACRO _passes(o, t, tested_parameters, tested_float_ops, tested_occurrence) AS
    _reaches(t['total_requested_bytes'], o['min_bytes'])
    AND _reaches(t['total_peak_bytes'], o['min_peak_bytes'])
    AND _reaches(t['total_residual_bytes'], o['min_residual_bytes'])
    AND _reaches(t['total_output_bytes'], o['min_output_bytes'])
    AND _reaches(t['total_exec_micros'], o['min_micros'])
    AND _reaches(t['total_accelerator_exec_micros'], o['min_accelerator_micros'])
    AND _reaches(t['total_cpu_exec_micros'], o['min_cpu_micros'])
    AND _reaches(tested_parameters, o['min_params'])
    AND _reaches(tested_float_ops, o['min_float_ops'])
    AND _reaches(tested_occurrence, o['min_occurrence'])
    AND _matches(t['name'], o['show_name_regexes'])
    AND NOT _matches(t['name'], o['hide_name_regexes']);

-- What the row `t` is sorted by, descending. NULL means by name, and `order_by := ''` keeps the stored order.
CREATE MACRO _sort_key(order_by, t, occurrence) AS
    CASE order_by
        WHEN 'bytes' THEN t['total_requested_bytes']
        WHEN 'peak_bytes' THEN t['total_peak_bytes']
        WHEN 'residual_bytes' THEN t['total_residual_bytes']
        WHEN 'output_bytes' THEN t['total_output_bytes']
        WHEN 'micros' THEN t['total_exec_micros']
        WHEN 'accelerator_micros' THEN t['total_accelerator_exec_micros']
        WHEN 'cpu_micros' THEN t['total_cpu_exec_micros']
        WHEN 'params' THEN t['total_parameters']
        WHEN 'float_ops' THEN t['total_float_ops']
        WHEN 'occurrence' THEN occurrence
        WHEN '' THEN 0
    END;

-- The total that is printed. The code view ignores account_displayed_op_only.
CREATE MACRO _total(view_name, o, of_shown, of_all) AS
    coalesce(if(o['account_displayed_op_only'] AND view_name <> 'code', of_shown, of_all), 0)::BIGINT;

CREATE MACRO _orders() AS [
    'name', 'bytes', 'peak_bytes', 'residual_bytes', 'output_bytes', 'micros', 'accelerator_micros', 'cpu_micros',
    'params', 'float_ops', 'occurrence'];

-- The chosen run, or every run, if it has the step that the options ask for.
CREATE MACRO _tfprof_runs(chosen, o) AS TABLE
SELECT run, run_id
FROM runs
WHERE (chosen IS NULL OR run = chosen) AND (o['step'] < 0 OR list_contains(steps, o['step']));

-- Raises an error for an invalid option, and otherwise gives no rows. A view adds it to its rows with UNION, because
-- a check on those rows would not run when there are none.
CREATE MACRO _tfprof_guard(chosen, o) AS TABLE
WITH chosen_run AS (
    SELECT any_value(steps) AS steps FROM runs WHERE run = chosen
),
problems AS (
    SELECT
        [regex FOR regex IN list_concat(
            o['account_type_regexes'], o['start_name_regexes'], o['trim_name_regexes'], o['show_name_regexes'],
            o['hide_name_regexes']) IF NOT _is_regex(regex)] AS bad_regexes,
        CASE
            WHEN len(bad_regexes) > 0 THEN format(
                'invalid regex ''{}''; valid is RE2 syntax that matches the whole name, like ''.*Conv2D.*''',
                bad_regexes[1])
            WHEN o['order_by'] <> '' AND NOT list_contains(_orders(), o['order_by']) THEN format(
                'unknown order_by ''{}''; valid: {}', o['order_by'], _listed(_orders()))
            WHEN NOT _known_run(chosen) THEN 'unknown run'
            WHEN o['step'] >= 0 AND NOT list_contains(steps, o['step']) THEN format(
                'run ''{}'' has no step {}; valid: -1 for the average, and its steps: {}', chosen, o['step'], _listed(steps))
        END AS problem
    FROM chosen_run
)
-- The error is raised in two places, since DuckDB may drop an unused column, or test a filter on `run` first.
SELECT if(problem IS NULL, NULL::VARCHAR, error(problem)) AS run
FROM problems
WHERE if(problem IS NULL, false, error(problem));
