-- Findings about time in which nothing runs. Each idle microsecond goes to one of them at most.

-- Where kernels are shorter than a launch, the accelerator waits briefly before each. A longer gap has another cause.
CREATE VIEW _launch_gaps AS
WITH kernels AS (
    SELECT run, category, picos, start_picos - max(end_picos) OVER earlier AS gap_picos
    FROM _steady_events
    WHERE side = 'device' AND activity NOT IN ('none', 'background')
    WINDOW earlier AS (
        PARTITION BY run, step, device ORDER BY start_picos, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
)
SELECT
    run, count(*) AS small_kernels, median(picos) / 1e6 AS kernel_micros,
    sum(gap_picos) FILTER (gap_picos BETWEEN 0 AND 100e6) / 1e6 AS gap_micros
FROM kernels
WHERE category = 'kernel' AND picos < 20e6
GROUP BY run;

CREATE VIEW _idle_findings AS
WITH eager_ops AS (
    SELECT run, count(*) AS eager_ops
    FROM _eager_calls
    SEMI JOIN (FROM _step_times WHERE is_steady) USING (run, step)
    GROUP BY run
), causes AS (
    SELECT
        run, usual, eager_ops, small_kernels, kernel_micros,
        coalesce(eager_ops >= 100 * steps AND idle >= 0.3 * micros, false) AS is_eager,
        least(gap_micros / accelerators, idle) AS gaps,
        coalesce(gap_micros > 0 AND gaps >= 0.1 * micros AND NOT is_eager, false) AS is_launch_bound,
        idle - if(is_launch_bound, gaps, 0) AS other_idle
    FROM _usual_steps usual
    LEFT JOIN eager_ops USING (run)
    LEFT JOIN _launch_gaps USING (run)
    -- Without the accelerator's own events, an idle host says nothing.
    WHERE NOT miss_accelerator_stream
)
SELECT
    run, 'eager execution' AS kind, other_idle AS micros_at_stake,
    printf('Python dispatches %d ops one at a time, and nothing runs between them for %s.',
        eager_ops // usual.steps, _cost_text(other_idle, usual)) AS evidence,
    'Run the step as a tf.function; in Keras, compile the model without run_eagerly=True.' AS advice
FROM causes
WHERE is_eager
UNION ALL
SELECT
    run, 'small kernels', gaps,
    printf('%d kernels%s take under 20 us each (%s is usual), and waiting for their launches takes %s.',
        small_kernels // usual.steps, if(usual.has_steps, ' per step', ''), _duration_text(kernel_micros),
        _cost_text(gaps, usual)),
    'Fuse them (jax.jit, jit_compile=True, torch.compile), replay them as a CUDA graph, or use a larger batch.'
FROM causes
WHERE is_launch_bound
UNION ALL
SELECT
    run, 'idle accelerator', other_idle,
    concat(
        if(usual.accelerators > 1, 'The ' || usual.accelerators || ' accelerators have', 'The accelerator has'),
        ' nothing to do for ', if(is_launch_bound, 'a further ', ''), _cost_text(other_idle, usual), '.',
        if(usual.most_idle - usual.least_idle >= 0.2 * usual.micros, ' The idlest is ' || usual.idlest_device || '.', '')
    ),
    'The host holds it up. Make the whole step one function, and look for Python work or reads of results between launches.'
FROM causes
WHERE NOT is_eager AND usual.accelerators > 0 AND other_idle >= 0.3 * usual.micros
UNION ALL
-- A CPU's threads take a while to wake, which alone can be half of a short step.
SELECT
    run, 'idle host', other_idle,
    concat('No op runs for ', _cost_text(other_idle, usual), '.'),
    'The time goes to Python, callbacks or other work that is not recorded. Put annotations around the loop''s parts.'
FROM causes
WHERE NOT is_eager AND usual.accelerators = 0 AND usual.has_steps
    AND other_idle >= greatest(2 / 3 * usual.micros, 2000 * usual.steps);
