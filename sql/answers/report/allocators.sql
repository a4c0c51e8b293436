-- Each allocator's peak.
SELECT allocator, step, peak_bytes, highest_bytes, highest_step, allocator_count AS all_rows
FROM _fullest_allocators
WHERE run = $run
ORDER BY peak_bytes DESC, allocator;
