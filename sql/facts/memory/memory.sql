-- Memory in use over time, its peaks, and who holds it at each peak.

CREATE VIEW memory_curve AS
SELECT run, run_id, step, allocator, position, time_micros, bytes, node_id, change_bytes
FROM _memory_levels
JOIN runs USING (run);

COMMENT ON VIEW memory_curve IS 'Memory in use over time: one row per run, step, allocator and allocation or release.';
COMMENT ON COLUMN memory_curve.step IS 'The step''s number; NULL for an XSpace''s time outside all steps.';
COMMENT ON COLUMN memory_curve.allocator IS 'Its name, after the task if there are several; in a ProfileProto, the GPU''s.';
COMMENT ON COLUMN memory_curve.position IS 'The change''s place in the step and allocator, from 0. Order by this.';
COMMENT ON COLUMN memory_curve.time_micros IS 'When it happened, in microseconds from `runs.origin_nanos`.';
COMMENT ON COLUMN memory_curve.bytes IS 'Bytes in use after it: those allocated during the step, or for an XSpace all.';
COMMENT ON COLUMN memory_curve.node_id IS 'The node that allocated the buffer; NULL if unknown.';
COMMENT ON COLUMN memory_curve.change_bytes IS 'The buffer''s bytes, negative for a release; NULL if unknown.';

-- Summarized: memory_peaks
CREATE VIEW memory_peaks AS
SELECT
    run, run_id, step, allocator,
    max(bytes) AS peak_bytes,
    arg_max(position, (bytes, -position)) AS position,
    arg_max(time_micros, (bytes, -position)) AS time_micros,
    arg_max(bytes, position) AS final_bytes
FROM memory_curve
GROUP BY run, run_id, step, allocator;

COMMENT ON VIEW memory_peaks IS 'The top of `memory_curve`: one row per run, step and allocator.';
COMMENT ON COLUMN memory_peaks.step IS 'The step''s number, as in `memory_curve`.';
COMMENT ON COLUMN memory_peaks.allocator IS 'The allocator, as in `memory_curve`.';
COMMENT ON COLUMN memory_peaks.peak_bytes IS 'The most bytes in use at once.';
COMMENT ON COLUMN memory_peaks.position IS 'The change in `memory_curve` that first reached the peak.';
COMMENT ON COLUMN memory_peaks.time_micros IS 'When that was, in microseconds from `runs.origin_nanos`.';
COMMENT ON COLUMN memory_peaks.final_bytes IS 'Bytes still in use at the end of the step.';

CREATE VIEW memory_holders AS
WITH changes_until_peak AS (
    SELECT *, max(bytes) OVER curve AS peak_bytes
    FROM memory_curve
    WINDOW curve AS (PARTITION BY run, step, allocator)
    QUALIFY position <= arg_max(position, (bytes, -position)) OVER curve
),
-- A row without a node gets the rest of the peak, such as the weights in an XSpace.
holders AS (
    SELECT run, run_id, step, allocator, node_id, peak_bytes, if(
        grouping(node_id) = 0,
        sum(change_bytes) FILTER (node_id IS NOT NULL),
        peak_bytes - coalesce(sum(change_bytes) FILTER (node_id IS NOT NULL), 0)
    ) AS bytes
    FROM changes_until_peak
    GROUP BY run, run_id, step, allocator, peak_bytes, ROLLUP (node_id)
)
SELECT
    run, holders.run_id, step, allocator, node_id, name, true_op AS op,
    try_cast(bytes AS BIGINT) AS bytes,
    bytes / peak_bytes AS share
FROM holders
LEFT JOIN nodes USING (run, node_id)
WHERE bytes > 0;

COMMENT ON VIEW memory_holders IS 'Who holds memory at each peak of `memory_peaks`: one row per run, step, allocator and node.';
COMMENT ON COLUMN memory_holders.step IS 'The step''s number, as in `memory_curve`.';
COMMENT ON COLUMN memory_holders.allocator IS 'The allocator, as in `memory_curve`.';
COMMENT ON COLUMN memory_holders.node_id IS 'The node that allocated it; NULL for what came before the step or from no node.';
COMMENT ON COLUMN memory_holders.name IS 'The node''s name.';
COMMENT ON COLUMN memory_holders.op IS 'The node''s op type.';
COMMENT ON COLUMN memory_holders.bytes IS 'Bytes that it had allocated and that were not yet released.';
COMMENT ON COLUMN memory_holders.share IS 'Its share of the peak, from 0 to 1.';

-- The fullest allocator's peak: a host's memory and a GPU's do not add up to anything that could run out.
CREATE VIEW _step_peak_bytes AS
SELECT run, step, max(bytes) AS peak_bytes FROM _memory_levels GROUP BY run, step;
