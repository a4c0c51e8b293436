SELECT coalesce(name, '(held before the step, or by no node)') AS name, op, allocator, bytes, 100 * share AS percent
FROM memory_holders
WHERE run = $run AND step IS NOT DISTINCT FROM $step
ORDER BY bytes DESC, name, allocator
LIMIT 200;
