-- Each allocator's bytes in use, during the step of its peak.
SELECT allocator, round(micros, 3) AS micros, bytes
FROM (SELECT allocator, unnest(curve, recursive := true) FROM _fullest_allocators WHERE run = $run)
ORDER BY allocator, position;
