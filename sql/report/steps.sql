SELECT step, wall_micros, busy_micros, accelerator_micros, input_wait_micros, is_warm_up
FROM steps
WHERE run = $run AND wall_micros IS NOT NULL
ORDER BY step;
