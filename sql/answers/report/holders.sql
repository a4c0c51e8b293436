-- Who holds each allocator's memory at its peak.
SELECT
    allocator, coalesce(name, '(held before, or by no node)') AS name, op, bytes, 100 * share AS percent,
    holder_count AS all_rows
FROM (SELECT allocator, holder_count, unnest(holders, recursive := true) FROM _fullest_allocators WHERE run = $run)
ORDER BY allocator, bytes DESC, name;
