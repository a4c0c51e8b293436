-- What communication between devices costs, and how much of it computing hides.

-- Summarized: collective_stats
CREATE VIEW collective_stats AS
WITH collectives AS (
    SELECT
        run, device, side, collective AS kind, start_picos,
        coalesce(collective_picos, picos) AS picos,
        start_picos + coalesce(collective_picos, picos) AS end_picos,
        coalesce(executions, occurrences) AS occurrences,
        bytes
    FROM _events
    WHERE collective IS NOT NULL
), stretches AS (
    -- Collectives of one kind may be under way together, and a device waits only once for them.
    SELECT run, device, side, kind, greatest(start_picos, max(end_picos) OVER earlier) AS start_picos, end_picos
    FROM collectives
    WHERE start_picos IS NOT NULL
    WINDOW earlier AS (
        PARTITION BY run, device, side, kind ORDER BY start_picos ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
), moments AS (
    SELECT run, device, side, kind, unnest([start_picos, end_picos]) AS at_picos, unnest([-1, 1]) AS sign, 0 AS change
    FROM stretches
    WHERE end_picos > start_picos
    UNION ALL
    SELECT run, device, side, NULL, unnest([start_picos, end_picos]), 0, unnest([1, -1])
    FROM _work
    SEMI JOIN collectives USING (run, device, side)
    WHERE activity = 'compute'
), gaps AS (
    SELECT *, if(sum(change) OVER by_time = change, at_picos - lag(at_picos, 1, at_picos) OVER by_time, 0) AS gap_picos
    FROM moments
    WINDOW by_time AS (PARTITION BY run, device, side ORDER BY at_picos, change DESC ROWS UNBOUNDED PRECEDING)
), idle_clocks AS (
    -- A clock that runs only while the device computes nothing. A stretch is exposed for as long as it advances.
    SELECT run, kind, sign, sum(gap_picos) OVER (PARTITION BY run, device, side ORDER BY at_picos) AS idle_picos
    FROM gaps
), exposures AS (
    SELECT run, kind, sum(sign * idle_picos) AS exposed_picos FROM idle_clocks WHERE kind IS NOT NULL GROUP BY run, kind
), totals AS (
    SELECT
        run, kind,
        try_cast(sum(c.occurrences) AS BIGINT) AS occurrences,
        try_cast(if(bool_or(c.bytes IS NULL AND c.occurrences > 0), NULL, sum(c.bytes)) AS BIGINT) AS bytes,
        sum(picos) / 1e6 AS total_micros,
        bool_and(start_picos IS NOT NULL) AS is_placed,
        count(DISTINCT device) AS devices
    FROM collectives c
    GROUP BY run, kind
)
SELECT
    t.run, run_id, t.kind, occurrences, bytes, total_micros,
    if(is_placed, coalesce(exposed_picos, 0) / 1e6, NULL) AS exposed_micros,
    devices
FROM totals t
LEFT JOIN exposures USING (run, kind)
JOIN runs USING (run);

COMMENT ON VIEW collective_stats IS 'Communication between devices over the whole capture, summed over devices: one row per run and kind of collective.';
COMMENT ON COLUMN collective_stats.kind IS '`all-reduce`, `all-gather`, `reduce-scatter`, `all-to-all`, `collective-permute` and so on.';
COMMENT ON COLUMN collective_stats.occurrences IS 'How often a device took part in one. An asynchronous start and its end count once.';
COMMENT ON COLUMN collective_stats.bytes IS 'The size of their results; NULL unless each is known.';
COMMENT ON COLUMN collective_stats.total_micros IS 'Their time from start to end, waiting for other devices included, in microseconds.';
COMMENT ON COLUMN collective_stats.exposed_micros IS 'The time in which one was under way and its device computed nothing, in microseconds.';
COMMENT ON COLUMN collective_stats.devices IS 'How many devices took part.';
