WITH curve AS (
    SELECT
        allocator, position, bytes,
        time_micros - min(time_micros) OVER () AS micros,
        floor(600 * micros / (max(time_micros) OVER () - min(time_micros) OVER () + 1)) AS slice
    FROM memory_curve
    WHERE run = $run AND step IS NOT DISTINCT FROM $step
)
SELECT allocator, round(micros, 3) AS micros, bytes
FROM curve
-- Of each slice of time, keep the highest point and the last.
WINDOW same_slice AS (PARTITION BY allocator, slice)
QUALIFY position IN (arg_max(position, bytes) OVER same_slice, max(position) OVER same_slice)
ORDER BY allocator, position;
