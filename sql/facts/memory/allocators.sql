-- How full the allocators got.

CREATE VIEW allocator_stats AS
SELECT
    run, run_id, allocator,
    max(bytes) AS peak_bytes,
    if(max(lifetime_peak) IS NULL, NULL, max(greatest(lifetime_peak, bytes))) AS lifetime_peak_bytes,
    max(reserved) AS reserved_bytes,
    max(capacity) AS capacity_bytes
FROM runs
JOIN _allocator_events USING (run)
GROUP BY run, run_id, allocator;

COMMENT ON VIEW allocator_stats IS 'How close an XSpace''s allocators came to full: one row per run and allocator.';
COMMENT ON COLUMN allocator_stats.allocator IS 'Its name, such as `GPU_0_bfc`; on a TPU host, `device` and its index.';
COMMENT ON COLUMN allocator_stats.peak_bytes IS 'The most bytes allocated or reserved at once during the capture. `memory_peaks` has each step''s.';
COMMENT ON COLUMN allocator_stats.lifetime_peak_bytes IS 'The most bytes allocated since the process began, or `peak_bytes` if that is more.';
COMMENT ON COLUMN allocator_stats.reserved_bytes IS 'The most bytes reserved as programs'' scratch space.';
COMMENT ON COLUMN allocator_stats.capacity_bytes IS 'The bytes that it has in all: allocated, reserved and free.';
