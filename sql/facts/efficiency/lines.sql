-- What each line of the user's code costs.

-- Summarized: line_stats
CREATE VIEW line_stats AS
WITH shares AS (
    SELECT *, micros / nullif(sum(micros) OVER (PARTITION BY run), 0) AS share FROM _node_work
)
SELECT
    run, run_id, file, lineno, function,
    sum(micros) AS total_micros,
    try_cast(_total_float_ops(w.float_ops, uncounted, trust) AS BIGINT) AS float_ops,
    try_cast(_total_float_ops(w.matmul_float_ops, uncounted_matmuls, trust) AS BIGINT) AS matmul_float_ops,
    try_cast(if(count(w.bytes_accessed) = count(uncounted), sum(w.bytes_accessed), NULL) AS BIGINT) AS bytes_accessed,
    sum(accelerator_micros) AS accelerator_micros,
    sum(host_micros) AS host_micros,
    sum(share) AS share,
    count(*) AS nodes
FROM shares w
JOIN _user_lines USING (run, node_id)
JOIN runs USING (run)
GROUP BY run, run_id, file, lineno, function;

COMMENT ON VIEW line_stats IS 'Time and FLOPs by the innermost line outside installed packages, over all steps and devices: one row per run and line that made an op.';
COMMENT ON COLUMN line_stats.file IS 'The source file, as the capture names it.';
COMMENT ON COLUMN line_stats.lineno IS 'The line''s number.';
COMMENT ON COLUMN line_stats.function IS 'The function that it is in; NULL if not recorded.';
COMMENT ON COLUMN line_stats.total_micros IS 'The time of its ops, in microseconds: their kernels'' time, or their self time on the host for those without kernels.';
COMMENT ON COLUMN line_stats.float_ops IS 'The FLOPs of its ops, gradients included where they have its stack; NULL if too few can be counted.';
COMMENT ON COLUMN line_stats.matmul_float_ops IS 'The part of them in matrix products, convolutions and attention.';
COMMENT ON COLUMN line_stats.bytes_accessed IS 'The bytes that its ops read and wrote; NULL unless all are known.';
COMMENT ON COLUMN line_stats.accelerator_micros IS 'The time of its kernels and copies, in microseconds; NULL if it has none.';
COMMENT ON COLUMN line_stats.host_micros IS 'Its ops'' self time on the host, launches included, in microseconds.';
COMMENT ON COLUMN line_stats.share IS 'Its part of the time of all ops, those without a line included, from 0 to 1.';
COMMENT ON COLUMN line_stats.nodes IS 'How many nodes it made.';
