-- One row for each of a run's 32 fullest allocators, about its highest peak in a steady step, or else at any time.
-- `curve` is the memory in use during that step, thinned, and `holders` are the 200 nodes that hold most at the peak.
-- Summarized: _fullest_allocators
CREATE VIEW _fullest_allocators AS
WITH peaks AS (
    SELECT
        run, allocator, step, peak_bytes,
        max(peak_bytes) OVER same_allocator AS highest_bytes,
        arg_max_null(step, peak_bytes) OVER same_allocator AS highest_step
    FROM memory_peaks
    LEFT JOIN (SELECT run, step, is_steady FROM steps) USING (run, step)
    WHERE peak_bytes > 0
    WINDOW same_allocator AS (PARTITION BY run, allocator)
    QUALIFY row_number() OVER (same_allocator ORDER BY is_steady IS NOT true, peak_bytes DESC, step) = 1
), fullest AS (
    SELECT *, count(*) OVER (PARTITION BY run) AS allocator_count
    FROM peaks
    QUALIFY row_number() OVER (PARTITION BY run ORDER BY peak_bytes DESC, allocator) <= 32
), points AS (
    SELECT
        c.run, c.allocator, position, bytes,
        time_micros - min(time_micros) OVER curve AS micros,
        floor(600 * micros / (max(time_micros) OVER curve - min(time_micros) OVER curve + 1)) AS slice
    FROM memory_curve c
    SEMI JOIN fullest f ON f.run = c.run AND f.allocator = c.allocator AND f.step IS NOT DISTINCT FROM c.step
    WINDOW curve AS (PARTITION BY c.run, c.allocator)
), kept_points AS (
    -- Each of the 600 slices of time keeps its first point, its highest and its last.
    FROM points
    WINDOW same_slice AS (PARTITION BY run, allocator, slice)
    QUALIFY position IN (
        min(position) OVER same_slice, arg_max(position, (bytes, -position)) OVER same_slice, max(position) OVER same_slice
    )
), curves AS (
    SELECT run, allocator, list({'position': position, 'micros': micros, 'bytes': bytes} ORDER BY position) AS curve
    FROM kept_points
    GROUP BY run, allocator
), largest_holders AS (
    SELECT
        h.run, h.allocator, count(*) AS holder_count,
        list({'name': name, 'op': op, 'bytes': bytes, 'share': share} ORDER BY bytes DESC, name)[:200] AS holders
    FROM memory_holders h
    SEMI JOIN fullest f ON f.run = h.run AND f.allocator = h.allocator AND f.step IS NOT DISTINCT FROM h.step
    GROUP BY h.run, h.allocator
)
FROM fullest
LEFT JOIN curves USING (run, allocator)
LEFT JOIN largest_holders USING (run, allocator);
