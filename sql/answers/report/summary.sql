-- The figures of the steady steps.
FROM (
    SELECT
        count(period_micros) AS steady_steps,
        any_value(marker) AS marker,
        median(period_micros) AS median_micros,
        quantile_cont(period_micros, 0.9) AS p90_micros,
        count(bound_by) > 0 AS is_bound_known,
        median(accelerator_micros) AS accelerator_micros,
        median(float_ops) AS float_ops,
        median(matmul_float_ops) AS matmul_float_ops,
        1e6 * median(float_ops) / nullif(median(period_micros), 0) AS float_ops_per_second,
        100 * median(flops_utilization) AS utilization_percent,
        min_by(why_null, cardinality(why_null)) AS why_null
    FROM steps
    WHERE run = $run AND is_steady
)
CROSS JOIN (
    SELECT
        count(*) AS nodes, count(DISTINCT op) AS op_types, sum(parameters) AS parameters,
        sum(accelerator_micros) > 0 AS has_accelerator,
        100 * sum(micros) FILTER (uncounted > 0 AND float_ops IS NULL AND NOT communicates) / nullif(sum(micros), 0) AS uncounted_percent
    FROM _mean_node_costs
    WHERE run = $run
);
