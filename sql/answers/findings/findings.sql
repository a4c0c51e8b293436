-- What is worth a user's time in each run. docs/answers.md lists the kinds and their thresholds.

CREATE VIEW _memory_bound_findings AS
WITH limited_nodes AS (
    SELECT run, r.name, sum(self_picos) / 1e6 AS micros
    FROM _steady_events
    JOIN (FROM roofline WHERE bound_by = 'memory' AND share_of_peak >= 0.3) r USING (run, node_id)
    WHERE category = 'kernel' AND activity = 'compute'
    GROUP BY run, r.name
), totals AS (
    SELECT run, sum(micros) AS kernel_micros, arg_max(name, micros) AS costliest FROM limited_nodes GROUP BY run
)
SELECT
    run, 'memory-bound kernels' AS kind, kernel_micros / accelerators AS micros_at_stake,
    printf('Kernels that are limited by memory bandwidth take %s. The costliest is %s.',
        _cost_text(micros_at_stake, usual), costliest) AS evidence,
    'Fuse element-wise ops (jax.jit, jit_compile=True, torch.compile), or use a narrower type. See the view roofline.'
        AS advice
FROM totals
JOIN _usual_steps usual USING (run)
WHERE accelerators > 0 AND micros_at_stake >= 0.4 * micros;

-- A few steps say too little about the usual one. Compiling and waiting for input have findings of their own.
CREATE VIEW _stall_findings AS
WITH periods AS (
    SELECT run, step, sum(picos) FILTER (part NOT IN ('compile', 'input')) / count(DISTINCT device) / 1e6 AS micros
    FROM _step_part_rows
    SEMI JOIN (FROM _step_times WHERE is_steady) USING (run, step)
    GROUP BY run, step
), stalled_steps AS (
    SELECT *, median(micros) OVER whole AS usual_micros
    FROM periods
    WINDOW whole AS (PARTITION BY run)
    QUALIFY count(*) OVER whole >= 10 AND micros > greatest(3 * usual_micros, 10000)
), totals AS (
    SELECT run, count(*) AS stalls, sum(micros - usual_micros) AS lost, arg_max(step, micros) AS worst, max(micros) AS longest
    FROM stalled_steps
    GROUP BY run
)
SELECT
    run, 'stalls' AS kind, lost AS micros_at_stake,
    printf('%d of %d steps took over three times as long as usual. The longest is step %d, at %s.',
        stalls, steps, worst, _duration_text(longest)) AS evidence,
    'Look for what runs only now and then: checkpoints, evaluation, logging or garbage collection.' AS advice
FROM totals
JOIN _usual_steps USING (run)
WHERE lost >= 0.15 * micros;

CREATE VIEW _host_findings AS
SELECT
    run, 'lagging host' AS kind, lag_micros * steps AS micros_at_stake,
    printf('Steps on %s take %s (%.0f%%) longer than on the fastest host of the capture.',
        coalesce(host, run), _duration_text(lag_micros), 100 * lag_micros / (period_micros - lag_micros)) AS evidence,
    'Compare it with a quick host by proflake diff, and check its share of the data and its machine.' AS advice
FROM host_lags
WHERE lag_micros >= 0.1 * period_micros AND lag_micros < period_micros;

CREATE VIEW findings AS
WITH all_findings AS (
    FROM _input_findings
    UNION ALL FROM _compile_findings
    UNION ALL FROM _communication_findings
    UNION ALL FROM _copy_findings
    UNION ALL FROM _idle_findings
    UNION ALL FROM _memory_bound_findings
    UNION ALL FROM _stall_findings
    UNION ALL FROM _host_findings
), recorded_time AS (
    SELECT run, sum(period_micros) AS all_micros FROM _step_times GROUP BY run
)
SELECT
    run, run_id,
    row_number() OVER (PARTITION BY run ORDER BY micros_at_stake DESC, all_findings.kind) AS rank,
    all_findings.kind, micros_at_stake::DOUBLE AS micros_at_stake, evidence, advice,
    if(micros_at_stake <= all_micros, micros_at_stake / all_micros, NULL) AS share
FROM all_findings
JOIN runs USING (run)
JOIN recorded_time USING (run);

COMMENT ON VIEW findings IS 'What is worth a user''s time: one row per run and finding. A healthy run has none.';
COMMENT ON COLUMN findings.rank IS '1 for the finding with the most time at stake in its run.';
COMMENT ON COLUMN findings.kind IS '`input`, `compilation`, `recompilation`, `communication`, `copies`, `eager execution`, `small kernels`, `idle accelerator`, `idle host`, `memory-bound kernels`, `stalls` or `lagging host`.';
COMMENT ON COLUMN findings.micros_at_stake IS 'The time that it took in the capture, in microseconds: the most that mending it could save there. But for a compilation, only steady steps count.';
COMMENT ON COLUMN findings.evidence IS 'What the capture shows, in sentences.';
COMMENT ON COLUMN findings.advice IS 'What to try.';
COMMENT ON COLUMN findings.share IS 'Its part of the time of all steps, from 0 to 1; NULL if it is more, as a compilation outside the steps may be.';
