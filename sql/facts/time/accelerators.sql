-- What the accelerators spend their time on.

-- Summarized: kernel_stats
CREATE VIEW kernel_stats AS
WITH kernels AS (
    SELECT run, node_id, short_name AS kernel, sum(occurrences) AS occurrences, sum(self_picos) AS picos
    FROM _events
    WHERE category = 'kernel' AND activity <> 'copy'
    GROUP BY ALL
), kernel_totals AS (
    -- A ProfileProto keeps no name for a kernel, so its node stands in.
    SELECT
        run,
        coalesce(kernel, nodes.name) AS kernel,
        coalesce(list(DISTINCT true_op ORDER BY true_op) FILTER (true_op IS NOT NULL), []) AS ops,
        sum(occurrences)::BIGINT AS occurrences,
        sum(picos) / 1e6 AS total_micros
    FROM kernels
    LEFT JOIN nodes USING (run, node_id)
    GROUP BY 1, 2
)
SELECT
    run, run_id, kernel, ops, occurrences, total_micros,
    total_micros / nullif(occurrences, 0) AS mean_micros,
    total_micros / nullif(sum(total_micros) OVER (PARTITION BY run), 0) AS share
FROM runs
JOIN kernel_totals USING (run);

COMMENT ON VIEW kernel_stats IS 'Which kernels cost most, over the whole capture: one row per run and kernel name.';
COMMENT ON COLUMN kernel_stats.kernel IS 'The kernel or XLA instruction; its node, where the input keeps no other name.';
COMMENT ON COLUMN kernel_stats.ops IS 'The types of the ops that launched it, as far as known.';
COMMENT ON COLUMN kernel_stats.occurrences IS 'How often it ran, on all accelerators.';
COMMENT ON COLUMN kernel_stats.total_micros IS 'Its time, without instructions nested in it, in microseconds.';
COMMENT ON COLUMN kernel_stats.mean_micros IS 'Its time per run, in microseconds.';
COMMENT ON COLUMN kernel_stats.share IS 'Its part of all kernel time, from 0 to 1.';

-- Summarized: copy_stats
CREATE VIEW copy_stats AS
WITH device_totals AS (
    SELECT run, device, sum(picos) AS device_picos
    FROM (
        SELECT run, device, self_picos AS picos FROM _events WHERE category = 'kernel' AND activity <> 'copy'
        UNION ALL
        SELECT run, device, picos FROM _copies
    )
    GROUP BY ALL
)
SELECT
    run, run_id, device, direction,
    count(*) FILTER (is_counted) AS occurrences,
    sum(picos) / 1e6 AS total_micros,
    CASE WHEN count(bytes) = count(*) THEN try_cast(sum(bytes) AS BIGINT) END AS bytes,
    sum(picos) / nullif(device_picos, 0) AS share
FROM runs
JOIN _copies USING (run)
JOIN device_totals USING (run, device)
GROUP BY run, run_id, device, direction, device_picos;

COMMENT ON VIEW copy_stats IS 'How much goes to copies, over the whole capture: one row per run, device and direction.';
COMMENT ON COLUMN copy_stats.device IS 'The accelerator, as in `events`.';
COMMENT ON COLUMN copy_stats.direction IS '`host to device`, `device to host`, `device to device`, `peer to peer` or `set`; NULL if not stated.';
COMMENT ON COLUMN copy_stats.occurrences IS 'How many copies there were.';
COMMENT ON COLUMN copy_stats.total_micros IS 'Their time, in microseconds, which may overlap kernels. On a TPU, the time spent waiting for them.';
COMMENT ON COLUMN copy_stats.bytes IS 'The bytes that they moved; NULL unless each states its size.';
COMMENT ON COLUMN copy_stats.share IS 'Their part of the device''s kernel and copy time, from 0 to 1.';
