-- How busy each device and its host were in the mean steady step.
SELECT
    device, if(side = 'host', 'ops and launches', 'kernels and copies') AS work,
    avg(d.busy_micros) AS busy_micros,
    100 * sum(d.busy_micros) / nullif(sum(d.busy_micros + idle_micros), 0) AS busy_percent
FROM device_times d
JOIN _step_times USING (run, step)
WHERE run = $run AND is_steady
GROUP BY device, side
ORDER BY busy_percent DESC, device;
