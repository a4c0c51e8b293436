-- _steady_steps is `steps` without a first step that is clearly a warm-up.
SELECT
    step, s.wall_micros, busy_micros, accelerator_micros, input_wait_micros,
    step NOT IN (SELECT step FROM _steady_steps WHERE run = $run) AS is_warm_up
FROM steps s
WHERE run = $run AND wall_micros IS NOT NULL
ORDER BY step;
