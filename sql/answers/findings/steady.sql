-- Findings about what the usual step spends its time on.

-- One row per timed run, with all that these findings go by. Each idle microsecond goes to one finding at most.
CREATE VIEW _steady_causes AS
WITH bottlenecks AS (
    SELECT run, stage, kind AS stage_kind FROM input_stages WHERE is_bottleneck
), most_exposed AS (
    SELECT run, arg_max(kind, exposed_micros) AS collective FROM collective_stats WHERE exposed_micros > 0 GROUP BY run
), figures AS (
    SELECT
        *,
        -- Without the accelerator's own events, an idle host says nothing.
        if(miss_accelerator_stream, NULL, idle) AS known_idle,
        coalesce(eager_ops >= 100 * steps AND known_idle >= 0.3 * micros, false) AS is_eager
    FROM _usual_steps
    JOIN _evidence USING (run)
    LEFT JOIN bottlenecks USING (run)
    LEFT JOIN most_exposed USING (run)
), launch_waits AS (
    SELECT *, CASE
        WHEN launch_gap_micros > 0 AND known_idle > 0 AND NOT is_eager THEN least(launch_gap_micros / accelerators, idle)
        ELSE 0
    END AS gaps
    FROM figures
)
SELECT *, gaps >= 0.1 * micros AS is_launch_bound, known_idle - if(is_launch_bound, gaps, 0) AS other_idle FROM launch_waits;

-- Each case says when it `applies`, and what it `costs` in all the steady steps. Its evidence is the text `before`, then
-- that cost as in "152 ms per step (83%)", and then the text `after`.
CREATE VIEW _steady_findings AS
WITH cases AS (
    SELECT run, micros, steps, has_steps, unnest([{
        'kind': 'input',
        'applies': input >= 0.2 * micros,
        'costs': input,
        'before': 'Waiting for input takes ',
        'after': concat('.', coalesce(
            ' The stage that holds the pipeline up is ' || stage || if(stage = stage_kind, '', ' (' || stage_kind || ')'),
            ' The wait is in ' || longest_wait
        ) || '.'),
        'advice': CASE
            WHEN regexp_matches(stage_kind, '^(Map|Interleave|FlatMap|Filter)(\+|$)')
            THEN 'Run that stage in parallel (num_parallel_calls=tf.data.AUTOTUNE), or cache its output, and end with prefetch.'
            WHEN stage IS NOT NULL THEN 'Make that stage cheaper, give it more threads, or cache its output.'
            WHEN contains(longest_wait, 'DataLoader')
            THEN 'Give the DataLoader more num_workers, or make its dataset cheaper to read.'
            ELSE 'Load the next batch in the background while the step runs, or make loading cheaper.'
        END
    }, {
        'kind': 'communication',
        'applies': communication >= 0.1 * micros,
        'costs': communication,
        'before': 'Communication that no computing hides takes ',
        'after': concat('.', ' The most exposed collective is ' || collective || '.'),
        'advice': 'Overlap it with computing, send less (lower precision, gradient accumulation), '
            || 'or look for a device that arrives late.'
    }, {
        'kind': 'copies',
        'applies': copy >= 0.15 * micros,
        'costs': copy,
        'before': 'Copies that no computing hides take ',
        'after': if(accelerators > 1, printf(', on average over %d accelerators.', accelerators), '.'),
        'advice': 'Keep data on the device between steps, or start the next copy while the step runs. copy_stats has the directions.'
    }, {
        'kind': 'memory-bound kernels',
        'applies': accelerators > 0 AND memory_bound_micros / accelerators >= 0.4 * micros,
        'costs': memory_bound_micros / accelerators,
        'before': 'Kernels that are limited by memory bandwidth take ',
        'after': printf('. The costliest is %s.', costliest_memory_bound),
        'advice': 'Fuse element-wise ops (jax.jit, jit_compile=True, torch.compile), or use a narrower type. See the view roofline.'
    }, {
        'kind': 'eager execution',
        'applies': is_eager,
        'costs': other_idle,
        'before': printf('Python dispatches %d ops one at a time, and nothing runs between them for ', eager_ops // steps),
        'after': '.',
        'advice': 'Run the step as a tf.function; in Keras, compile the model without run_eagerly=True.'
    }, {
        'kind': 'small kernels',
        'applies': is_launch_bound,
        'costs': gaps,
        'before': printf('%d kernels%s take under 20 us each (%s is usual), and waiting for their launches takes ',
            small_kernels // steps, if(has_steps, ' per step', ''), _duration_text(small_kernel_micros)),
        'after': '.',
        'advice': 'Fuse them (jax.jit, jit_compile=True, torch.compile), replay them as a CUDA graph, or use a larger batch.'
    }, {
        'kind': 'idle accelerator',
        'applies': NOT is_eager AND accelerators > 0 AND other_idle >= 0.3 * micros,
        'costs': other_idle,
        'before': concat(
            if(accelerators > 1, printf('The %d accelerators have', accelerators), 'The accelerator has'),
            ' nothing to do for ', if(is_launch_bound, 'a further ', '')
        ),
        'after': if(idle_spread >= 0.2 * micros, printf('. The idlest is %s.', idlest_device), '.'),
        'advice': 'The host holds it up. Make the whole step one function, '
            || 'and look for Python work or reads of results between launches.'
    }, {
        'kind': 'idle host',
        -- A CPU's threads take a while to wake, which alone can be half of a short step.
        'applies': NOT is_eager AND accelerators = 0 AND has_steps AND other_idle >= greatest(2 / 3 * micros, 2000 * steps),
        'costs': other_idle,
        'before': 'No op runs for ',
        'after': '.',
        'advice': 'The time goes to Python, callbacks or other work that is not recorded. Put annotations around the loop''s parts.'
    }], recursive := true)
    FROM _steady_causes
)
SELECT
    run, kind, costs AS micros_at_stake,
    printf('%s%s %s (%.0f%%)%s',
        before, _duration_text(costs / steps), if(has_steps, 'per step', 'of the capture'), 100 * costs / micros, after
    ) AS evidence,
    advice
FROM cases
WHERE applies;
