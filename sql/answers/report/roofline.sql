-- The rates of the nodes that compute, over all steps.
SELECT
    name, op, number_type, total_micros, flops_per_byte, flops_per_second, bytes_per_second, bound_by,
    100 * share_of_peak AS percent_of_peak, peak_flops_per_second, peak_bytes_per_second,
    count(*) OVER () AS all_rows
FROM roofline
WHERE run = $run AND flops_per_byte > 0 AND flops_per_second > 0 AND bound_by IS DISTINCT FROM 'communication'
ORDER BY total_micros DESC, name
LIMIT 300;
