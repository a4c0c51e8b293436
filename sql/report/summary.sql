-- _steady_steps is `steps` without a first step that is clearly a warm-up.
FROM (
    SELECT
        count(*) AS steady_steps,
        median(wall_micros) AS median_micros,
        quantile_cont(wall_micros, 0.9) AS p90_micros,
        100 * sum(busy_micros) / nullif(sum(wall_micros), 0) AS busy_percent,
        median(accelerator_micros) AS accelerator_micros,
        100 * sum(input_wait_micros) / nullif(sum(wall_micros), 0) AS input_wait_percent,
        median(float_ops) AS float_ops,
        1e6 * median(float_ops) / nullif(median(wall_micros), 0) AS float_ops_per_second,
        max(peak_bytes) AS peak_bytes
    FROM _steady_steps
    WHERE run = $run
)
CROSS JOIN (
    SELECT count(*) AS nodes, count(DISTINCT op) AS op_types, sum(parameters) AS parameters
    FROM _costed_nodes
    WHERE run = $run
);
