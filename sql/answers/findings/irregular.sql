-- Findings about what happens only in some steps, or on some hosts.

-- A compilation is paid once if it comes with the first step of its kind, or outside all steps. Later ones may recur.
CREATE VIEW _compile_findings AS
WITH marked_steps AS (
    SELECT run, step, step > min(step) OVER (PARTITION BY run, marker) AS is_later FROM _step_times
), totals AS (
    SELECT
        run, coalesce(is_later, false) AS is_later, sum(micros) AS compile_micros,
        arg_max(coalesce(program, 'a function'), micros) AS program,
        count(DISTINCT program) - 1 AS others,
        list(DISTINCT step ORDER BY step) FILTER (step IS NOT NULL) AS in_steps,
        if(bool_or(kind = 'compilation'), 'Compiling', 'Tracing') AS verb
    FROM compilations
    LEFT JOIN marked_steps USING (run, step)
    GROUP BY 1, 2
)
SELECT
    run, if(is_later, 'recompilation', 'compilation') AS kind, compile_micros AS micros_at_stake,
    concat(
        verb, ' ', program, if(others > 0, ' and ' || others || ' more', ''), ' took ', _duration_text(compile_micros),
        CASE WHEN NOT has_steps THEN ''
             WHEN in_steps IS NULL THEN ', outside the steps'
             WHEN len(in_steps) = 1 THEN ', in step ' || in_steps[1]
             ELSE ', in steps ' || array_to_string(in_steps[:5], ', ') || if(len(in_steps) > 5, ' and later ones', '')
        END,
        if(is_later, ', after the job had started.', '.')
    ) AS evidence,
    if(is_later,
        'Keep the shapes, types and static arguments of its calls the same: pad or drop a last, smaller batch.',
        'This is paid once per process. Start recording after a few steps, or use a persistent compilation cache.'
    ) AS advice
FROM totals
JOIN _usual_steps USING (run)
WHERE compile_micros >= if(is_later, 0.05, 0.2) * micros;

-- A few steps say too little about the usual one. Compiling and waiting for input have findings of their own.
CREATE VIEW _stall_findings AS
WITH periods AS (
    SELECT run, step, avg(period_picos - compile - input) / 1e6 AS micros FROM _step_parts WHERE is_steady GROUP BY run, step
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
