-- The parts of the mean steady step: over all devices, and then on each.
SELECT device, round(avg(COLUMNS(['compute', 'communication', 'copy', 'compile', 'input', 'idle'])) / 1e6, 3)
FROM _step_parts
WHERE run = $run AND is_steady
GROUP BY ROLLUP (device)
ORDER BY device NULLS FIRST;
