-- tfprof's advisor. Each checker gives rows of (run, rank, report).

CREATE MACRO _time_text(micros) AS
    CASE WHEN micros < 1000 THEN micros || 'us'
         WHEN micros < 1000000 THEN printf('%.2fms', micros / 1000::DOUBLE)
         ELSE printf('%.2fsec', micros / 1000000::DOUBLE) END;

CREATE MACRO _times_text(cpu, accelerator, total) AS
    format('cpu: {}, accelerator: {}, total: {}', _time_text(cpu), _time_text(accelerator), _time_text(total));

-- tfprof takes each node's own last step, so steps can mix and the utilization can exceed 1.
CREATE MACRO _utilization_advice(chosen) AS TABLE
WITH last_execs AS (
    SELECT run, node_id, arg_max(COLUMNS(['all_start_micros', 'latest_end_micros', 'accelerator_exec_micros']), step)
    FROM execs
    WHERE chosen IS NULL OR run = chosen
    GROUP BY run, node_id
),
devices AS (
    SELECT
        n.run,
        n.canonical_device AS device,
        max(e.latest_end_micros)::DOUBLE - coalesce(min(nullif(e.all_start_micros, 0)), 0) AS span,
        sum(e.accelerator_exec_micros) / span AS utilization
    FROM nodes n
    JOIN last_execs e ON e.run = n.run AND e.node_id = n.node_id
    WHERE contains(n.canonical_device, 'gpu')
    GROUP BY n.run, n.canonical_device
)
SELECT
    run,
    row_number() OVER (PARTITION BY run ORDER BY device) AS rank,
    printf('device: %s %sutilization: %.2f', device, if(utilization < 0.5, 'low ', ''), utilization) AS report
FROM devices
WHERE span > 0;

CREATE MACRO _operation_advice(chosen) AS TABLE
SELECT run, 1 AS rank, 'Maybe use faster FusedBatchNorm instead of BatchNorm' AS report
FROM nodes
WHERE chosen IS NULL OR run = chosen
GROUP BY run
-- FusedBatchNormV3 does not count as fused.
HAVING bool_or(contains(name, 'BatchNorm')) AND NOT bool_or(list_contains(op_types, 'FusedBatchNorm'))
UNION ALL
SELECT DISTINCT n.run, 2, 'Found operation using NHWC data_format on GPU. Maybe NCHW is faster.'
FROM nodes n
JOIN attrs a ON a.run = n.run AND a.node_id = n.node_id
WHERE (chosen IS NULL OR n.run = chosen) AND contains(n.canonical_device, 'gpu')
    AND a.name = 'data_format' AND a.kind = 's' AND a.s = 'NHWC';

CREATE MACRO _expensive_types_advice(chosen) AS TABLE
WITH op_type_shares AS (
    SELECT *, 100::DOUBLE * exec_micros / (max(total_exec_micros) OVER (PARTITION BY run) + 1e-10) AS percent
    FROM tfprof_op(chosen, order_by := 'micros', min_micros := 1)
)
SELECT
    run,
    1 AS rank,
    string_agg(
        printf('top %d operation type: %s, %s (%.2f%%)',
               position, name, _times_text(cpu_exec_micros, accelerator_exec_micros, exec_micros), percent),
        chr(10) ORDER BY position) AS report
FROM op_type_shares
WHERE position BETWEEN 1 AND 3
GROUP BY run;

-- Scopes are ranked by their totals but printed with their own times, so a pure scope shows 0us.
CREATE MACRO _expensive_scopes_advice(chosen) AS TABLE
SELECT
    run,
    2 AS rank,
    string_agg(
        printf('top %d graph node: %s, %s', position, name, _times_text(cpu_exec_micros, accelerator_exec_micros, exec_micros)),
        chr(10) ORDER BY position) AS report
FROM tfprof_scope(chosen, order_by := 'micros', min_micros := 100, max_depth := 2)
WHERE position BETWEEN 1 AND 3
GROUP BY run;

-- From the first fork of the code tree, follow the three costliest branches of every fork, for four levels.
CREATE MACRO _expensive_code_advice(chosen) AS TABLE
WITH frames AS (
    SELECT
        *,
        count(*) OVER (PARTITION BY run, parent_position) AS siblings,
        row_number() OVER (PARTITION BY run, parent_position ORDER BY position) AS place
    FROM tfprof_code(chosen, order_by := 'micros', min_micros := 1, max_depth := 100)
),
frames_below_fork AS (
    SELECT *, depth - min(depth) FILTER (siblings > 1) OVER (PARTITION BY run) AS level
    FROM frames
    QUALIFY level BETWEEN 0 AND 3
),
-- A frame is listed if it and all its ancestors are costly. Its ancestor at a level is the latest frame of that level.
marked_frames AS (
    SELECT *, list_bool_and([
        arg_max(is_costly, position) FILTER (level = 0) OVER so_far,
        arg_max(is_costly, position) FILTER (level = 1) OVER so_far,
        arg_max(is_costly, position) FILTER (level = 2) OVER so_far][:level] || [is_costly]) AS is_listed
    FROM (SELECT *, siblings > 1 AND place <= 3 AND total_exec_micros >= 1000 AS is_costly FROM frames_below_fork)
    WINDOW so_far AS (PARTITION BY run ORDER BY position)
)
SELECT
    run,
    3 AS rank,
    coalesce(string_agg(
        repeat('  ', level) || name || ', '
            || _times_text(total_cpu_exec_micros, total_accelerator_exec_micros, total_exec_micros),
        chr(10) ORDER BY position) FILTER (is_listed), '') AS report
FROM marked_frames
GROUP BY run;

CREATE MACRO _advice(chosen) AS TABLE
WITH reports AS (
    SELECT 'AcceleratorUtilizationChecker' AS checker, * FROM _utilization_advice(chosen)
    UNION ALL SELECT 'OperationChecker', * FROM _operation_advice(chosen)
    UNION ALL SELECT 'ExpensiveOperationChecker', * FROM _expensive_types_advice(chosen)
    UNION ALL SELECT 'ExpensiveOperationChecker', * FROM _expensive_scopes_advice(chosen)
    UNION ALL SELECT 'ExpensiveOperationChecker', * FROM _expensive_code_advice(chosen)
    -- This branch gives no rows. It reports an unknown run even when a filter removes all the branches above.
    UNION ALL SELECT name, run, position, name FROM tfprof_op(chosen) WHERE chosen IS NOT NULL AND position < 0
)
SELECT
    reports.run,
    runs.run_id,
    checker,
    row_number() OVER (PARTITION BY reports.run, checker ORDER BY rank) - 1 AS position,
    report
FROM reports
JOIN runs ON runs.run = reports.run;

-- `(SELECT run)` keeps DuckDB from binding the rest before the call, when the column `run` would clash with the parameter.
CREATE MACRO tfprof_advice(run := NULL) AS TABLE
SELECT advice.* FROM (SELECT run) CROSS JOIN _advice(run) advice ORDER BY advice.run, checker, position;

CREATE VIEW tfprof_advice AS FROM tfprof_advice();

COMMENT ON VIEW tfprof_advice IS 'What tfprof''s advisor says. One row per report of a checker.';
COMMENT ON MACRO TABLE tfprof_advice IS 'The view of that name for one run or all.';
COMMENT ON COLUMN tfprof_advice.checker IS
    '`AcceleratorUtilizationChecker`, `OperationChecker` or `ExpensiveOperationChecker`.';
COMMENT ON COLUMN tfprof_advice.position IS 'The report''s place among those of its checker, from 0.';
COMMENT ON COLUMN tfprof_advice.report IS 'The text, which may have several lines or none.';
