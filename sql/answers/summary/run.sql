-- All that `proflake summary` shows of a run. It is one view, so that what its parts share is worked out once.

-- The three costliest layers, op types and lines of the steady steps: on the accelerators if any ran ops, else the host.
CREATE VIEW _costliest AS
WITH node_times AS (
    SELECT run, node_id, side, sum(self_picos) AS picos
    FROM _op_intervals
    SEMI JOIN (FROM _step_times WHERE is_steady) USING (run, step)
    WHERE activity NOT IN ('background', 'input', 'compile') AND self_picos > 0
    GROUP BY run, node_id, side
    QUALIFY side = min(side) OVER (PARTITION BY run)
), labelled_times AS (
    SELECT
        run, picos, sum(picos) OVER (PARTITION BY run) AS all_picos,
        unnest(['layers', 'op_types', 'lines']) AS list_name,
        unnest([l.layer, coalesce(true_op, 'Unknown'), parse_filename(file) || ':' || lineno]) AS name
    FROM node_times
    JOIN nodes USING (run, node_id)
    JOIN node_layers l USING (run, node_id)
    LEFT JOIN _user_lines USING (run, node_id)
)
SELECT run, list_name, name, sum(picos) / any_value(all_picos) AS share
FROM labelled_times
WHERE name IS NOT NULL
GROUP BY run, list_name, name
HAVING share >= 0.005
QUALIFY row_number() OVER (PARTITION BY run, list_name ORDER BY share DESC, name) <= 3;

CREATE VIEW _run_summaries AS
WITH step_figures AS (
    SELECT
        run,
        median(float_ops) AS float_ops, median(matmul_float_ops) AS matmul_float_ops,
        1e6 * median(float_ops) / nullif(median(period_micros), 0) AS float_ops_per_second,
        median(flops_utilization) AS flops_utilization,
        max(peak_bytes) AS peak_bytes,
        min_by(why_null, cardinality(why_null)) AS why_null
    FROM steps
    WHERE is_steady
    GROUP BY run
), part_shares AS (
    SELECT run, part, position, sum(picos) / nullif(sum(period_picos), 0) AS share
    FROM _step_part_rows
    SEMI JOIN (FROM _step_times WHERE is_steady) USING (run, step)
    GROUP BY run, part, position
), breakdowns AS (
    SELECT run, list({'part': part, 'share': share} ORDER BY position) AS breakdown, arg_max(part, share) AS largest_part
    FROM part_shares
    WHERE share > 0
    GROUP BY run
), plans AS (
    SELECT run, max(total_bytes) AS planned_bytes, arg_max(program, total_bytes) AS largest_program
    FROM program_memory
    WHERE has_run
    GROUP BY run
), costliest AS (
    SELECT run, map(list(list_name), list(entries)) AS lists
    FROM (
        SELECT run, list_name, list({'name': name, 'share': share} ORDER BY share DESC, name) AS entries
        FROM _costliest
        GROUP BY run, list_name
    )
    GROUP BY run
), run_findings AS (
    SELECT run, list({
        'kind': kind, 'micros_at_stake': micros_at_stake, 'share': share, 'evidence': evidence, 'advice': advice
    } ORDER BY rank) AS findings
    FROM findings
    GROUP BY run
)
SELECT
    run, kind, steps_from, marker, len(runs.steps) AS steps, p.steps AS steady_steps, warm_up_steps,
    p50_micros, p90_micros, min_micros, max_micros,
    -- Without its kernels, nothing shows whether an accelerator was working while the host seemed busy or idle.
    if(miss_accelerator_stream AND largest_part NOT IN ('input', 'compile'), NULL, largest_part) AS bound_by,
    coalesce(breakdown, []) AS breakdown,
    try_cast(float_ops AS BIGINT) AS float_ops, try_cast(matmul_float_ops AS BIGINT) AS matmul_float_ops,
    float_ops_per_second, flops_utilization, peak_bytes, planned_bytes, largest_program, why_null,
    coalesce(lists['layers'], []) AS layers,
    coalesce(lists['op_types'], []) AS op_types,
    coalesce(lists['lines'], []) AS lines,
    coalesce(run_findings.findings, []) AS findings,
    lacks
FROM runs
LEFT JOIN step_percentiles p USING (run)
LEFT JOIN step_figures USING (run)
LEFT JOIN breakdowns USING (run)
LEFT JOIN plans USING (run)
LEFT JOIN costliest USING (run)
LEFT JOIN run_findings USING (run);

-- The other hosts of a run's capture are needed to tell whether it lags.
CREATE MACRO _runs_of_capture(chosen) AS TABLE
SELECT run FROM runs WHERE run = chosen OR tags['capture'] IN (SELECT tags['capture'] FROM runs WHERE run = chosen);
