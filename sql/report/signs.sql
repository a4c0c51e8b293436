-- Signs of lost time, from the steps after the warm-up.
WITH shares AS (
    SELECT
        100 * sum(input_wait_micros) / nullif(sum(wall_micros), 0) AS input_wait,
        100 - 100 * sum(busy_micros) / nullif(sum(wall_micros), 0) AS idle,
        quantile_cont(wall_micros, 0.9) / nullif(median(wall_micros), 0) AS spread
    FROM steps
    WHERE run = $run AND NOT is_warm_up
    HAVING count(wall_micros) > 0
),
accelerators AS (
    SELECT 100 * sum(d.busy_micros) / nullif(sum(wall_micros), 0) AS busy
    FROM device_times d
    JOIN steps USING (run, step)
    WHERE run = $run AND side = 'device' AND NOT is_warm_up
    GROUP BY device
)
SELECT sign
FROM (
    SELECT printf('%.0f%% of the step waits for input. Prefetch, cache or parallelise the input pipeline.', input_wait)
    FROM shares WHERE input_wait > 10
    UNION ALL
    SELECT printf('For %.0f%% of the step no op runs: the time goes to Python, scheduling or untraced work.', idle)
    FROM shares WHERE idle > 30
    UNION ALL
    SELECT printf('No accelerator is busy for more than %.1f%% of the step.', max(busy))
    FROM accelerators HAVING max(busy) < 50
    UNION ALL
    SELECT printf('Steps are uneven: the 90th percentile is %.1f times the median.', spread)
    FROM shares WHERE spread > 1.5
    UNION ALL
    SELECT printf('Copies, which may overlap, make up %.0f%% of the kernel and copy time of %s.', 100 * sum(share), device)
    FROM copy_stats WHERE run = $run GROUP BY device
    HAVING sum(share) > 0.2 AND sum(total_micros) > 0.02 * (SELECT sum(wall_micros) FROM steps WHERE run = $run)
) signs(sign)
ORDER BY sign;
