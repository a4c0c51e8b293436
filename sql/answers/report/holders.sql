-- Who holds each allocator's memory at its peak.
SELECT
    h.allocator, coalesce(name, '(held before, or by no node)') AS name, op, bytes, 100 * share AS percent,
    count(*) OVER (PARTITION BY h.allocator) AS all_rows
FROM memory_holders h
JOIN _shown_peaks p ON p.run = h.run AND p.allocator = h.allocator AND p.step IS NOT DISTINCT FROM h.step
WHERE h.run = $run
QUALIFY row_number() OVER (PARTITION BY h.allocator ORDER BY bytes DESC, h.name) <= 200
ORDER BY h.allocator, bytes DESC, name;
