-- How close each node comes to what its device can do.

-- Summarized: roofline
CREATE VIEW roofline AS
WITH communicating AS (
    SELECT DISTINCT run, node_id, true AS is_collective FROM _events WHERE collective IS NOT NULL
), rates AS (
    SELECT
        run, run_id, node_id, name, true_op AS op, device, number_type, executions, micros, bytes_accessed, reason,
        is_collective,
        -- The time of an asynchronous copy's start or end is not the time that the copy takes.
        if(regexp_matches(true_op, '-(start|done)$'), NULL, micros / 1e6) AS seconds,
        if(uncounted = 0, w.float_ops, NULL) AS float_ops,
        if(uncounted_matmuls = 0, w.matmul_float_ops, NULL) AS matmul_float_ops,
        _peak_in(peaks, number_type) AS peak_flops_per_second,
        peak_bytes_per_second
    FROM _node_work w
    JOIN nodes USING (run, node_id)
    LEFT JOIN (SELECT * EXCLUDE (run_id) FROM _device_peaks) USING (run, device, side)
    LEFT JOIN communicating USING (run, node_id)
    WHERE micros > 0 AND NOT is_call
), shares AS (
    SELECT
        *,
        float_ops / seconds AS flops_per_second,
        bytes_accessed / seconds AS bytes_per_second,
        if(float_ops = 0, 0, flops_per_second / peak_flops_per_second) AS compute_share,
        bytes_per_second / peak_bytes_per_second AS memory_share
    FROM rates
)
SELECT
    run, run_id, node_id, name, op, device, number_type,
    try_cast(executions AS BIGINT) AS executions,
    micros AS total_micros,
    try_cast(s.float_ops AS BIGINT) AS float_ops,
    try_cast(matmul_float_ops AS BIGINT) AS matmul_float_ops,
    try_cast(bytes_accessed AS BIGINT) AS bytes_accessed,
    s.float_ops / nullif(bytes_accessed, 0) AS flops_per_byte,
    flops_per_second, bytes_per_second,
    CASE
        WHEN is_collective THEN 'communication'
        WHEN compute_share > memory_share THEN 'compute'
        WHEN memory_share >= compute_share AND memory_share > 0 THEN 'memory'
    END AS bound_by,
    -- Without the bandwidth, only a matmul can be judged, by its FLOPs.
    CASE
        WHEN bound_by IN ('compute', 'memory') THEN greatest(compute_share, memory_share)
        WHEN bound_by IS NULL AND matmul_float_ops > 0 THEN compute_share
    END AS share_of_peak,
    peak_flops_per_second, peak_bytes_per_second,
    CASE
        WHEN share_of_peak IS NOT NULL THEN NULL
        WHEN is_collective THEN 'the network limits a collective'
        WHEN seconds IS NULL THEN 'it only starts or awaits work that is asynchronous'
        WHEN s.float_ops IS NULL THEN reason
        WHEN compute_share IS NULL OR peak_bytes_per_second IS NULL
            THEN 'a peak of its device is not known; set the tags peak_tflops and peak_gbps'
        WHEN bytes_accessed IS NULL THEN 'its bytes are not known'
        ELSE 'it computes and moves nothing'
    END AS reason
FROM shares s;

COMMENT ON VIEW roofline IS 'How close each node comes to its device''s peaks, over all steps: one row per run and node that was timed.';
COMMENT ON COLUMN roofline.node_id IS 'The node, as in `nodes`.';
COMMENT ON COLUMN roofline.name IS 'Its name.';
COMMENT ON COLUMN roofline.op IS 'Its op type.';
COMMENT ON COLUMN roofline.device IS 'The device whose peaks apply; one of them, if it ran on several.';
COMMENT ON COLUMN roofline.number_type IS 'The type that it computes in, such as `bf16`.';
COMMENT ON COLUMN roofline.executions IS 'How often it ran, on all devices.';
COMMENT ON COLUMN roofline.total_micros IS 'The time of its kernels, or its self time on the host if it has none, in microseconds.';
COMMENT ON COLUMN roofline.float_ops IS 'Its FLOPs in that time.';
COMMENT ON COLUMN roofline.matmul_float_ops IS 'The part of them in matrix products, convolutions and attention.';
COMMENT ON COLUMN roofline.bytes_accessed IS 'The bytes that it read and wrote in that time, each operand once.';
COMMENT ON COLUMN roofline.flops_per_byte IS 'Its arithmetic intensity: `float_ops` over `bytes_accessed`.';
COMMENT ON COLUMN roofline.flops_per_second IS 'The rate at which it computes on one device.';
COMMENT ON COLUMN roofline.bytes_per_second IS 'The rate at which it reads and writes on one device.';
COMMENT ON COLUMN roofline.bound_by IS 'The peak that limits it at its intensity: `compute` or `memory`; `communication` for a collective.';
COMMENT ON COLUMN roofline.share_of_peak IS 'Its rate over that peak. Above 1, its operands came from a cache and not from memory.';
COMMENT ON COLUMN roofline.peak_flops_per_second IS 'The device''s peak for the node''s type of number.';
COMMENT ON COLUMN roofline.peak_bytes_per_second IS 'The peak bandwidth of the device''s memory.';
COMMENT ON COLUMN roofline.reason IS 'Why there is no `share_of_peak`; NULL if there is one.';
