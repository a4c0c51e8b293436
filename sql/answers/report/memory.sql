-- Each allocator's bytes in use, during the step of its peak.
WITH curves AS (
    SELECT
        c.allocator, position, bytes,
        time_micros - min(time_micros) OVER curve AS micros,
        floor(600 * micros / (max(time_micros) OVER curve - min(time_micros) OVER curve + 1)) AS slice
    FROM memory_curve c
    JOIN _shown_peaks p ON p.run = c.run AND p.allocator = c.allocator AND p.step IS NOT DISTINCT FROM c.step
    WHERE c.run = $run
    WINDOW curve AS (PARTITION BY c.allocator)
)
SELECT allocator, round(micros, 3) AS micros, bytes
FROM curves
-- Of each slice of time, keep the first point, the highest and the last.
WINDOW same_slice AS (PARTITION BY allocator, slice)
QUALIFY position IN (min(position) OVER same_slice, arg_max(position, (bytes, -position)) OVER same_slice, max(position) OVER same_slice)
ORDER BY allocator, position;
