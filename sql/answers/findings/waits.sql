-- Findings about what the steps wait for: data, the compiler, other devices and copies.

CREATE VIEW _input_findings AS
WITH bottlenecks AS (
    SELECT run, stage, kind AS stage_kind FROM input_stages WHERE is_bottleneck
), longest_waits AS (
    SELECT run, arg_max(name, (picos, name)) AS wait
    FROM (SELECT run, name, sum(picos) AS picos FROM _steady_events WHERE activity = 'input' GROUP BY run, name)
    GROUP BY run
)
SELECT
    run, 'input' AS kind, input AS micros_at_stake,
    concat(
        'Waiting for input takes ', _cost_text(input, usual), '.',
        coalesce(
            ' The stage that holds the pipeline up is ' || stage || if(stage = stage_kind, '', ' (' || stage_kind || ')'),
            ' The wait is in ' || regexp_replace(wait, '^EagerLocalExecute: ', '')
        ) || '.'
    ) AS evidence,
    CASE
        WHEN regexp_matches(stage_kind, '^(Map|Interleave|FlatMap|Filter)(\+|$)')
        THEN 'Run that stage in parallel (num_parallel_calls=tf.data.AUTOTUNE), or cache its output, and end with prefetch.'
        WHEN stage IS NOT NULL THEN 'Make that stage cheaper, give it more threads, or cache its output.'
        WHEN contains(wait, 'DataLoader') THEN 'Give the DataLoader more num_workers, or make its dataset cheaper to read.'
        ELSE 'Load the next batch in the background while the step runs, or make loading cheaper.'
    END AS advice
FROM _usual_steps usual
LEFT JOIN bottlenecks USING (run)
LEFT JOIN longest_waits USING (run)
WHERE input >= 0.2 * micros;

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

CREATE VIEW _communication_findings AS
WITH most_exposed AS (
    SELECT run, arg_max(kind, exposed_micros) AS collective FROM collective_stats WHERE exposed_micros > 0 GROUP BY run
)
SELECT
    run, 'communication' AS kind, communication AS micros_at_stake,
    concat(
        'Communication that no computing hides takes ', _cost_text(communication, usual), '.',
        ' The most exposed collective is ' || collective || '.'
    ) AS evidence,
    'Overlap it with computing, send less (lower precision, gradient accumulation), or look for a device that arrives late.'
        AS advice
FROM _usual_steps usual
LEFT JOIN most_exposed USING (run)
WHERE communication >= 0.1 * micros;

CREATE VIEW _copy_findings AS
SELECT
    run, 'copies' AS kind, copy AS micros_at_stake,
    concat(
        'Copies that no computing hides take ', _cost_text(copy, usual),
        if(accelerators > 1, ', on average over ' || accelerators || ' accelerators.', '.')
    ) AS evidence,
    'Keep data on the device between steps, or start the next copy while the step runs. copy_stats has the directions.'
        AS advice
FROM _usual_steps usual
WHERE copy >= 0.15 * micros;
