-- Questions that only an XSpace answers.

-- Each allocation and release states its allocator's figures. A TPU's allocator has an index, not a name.
CREATE VIEW allocator_stats AS
WITH numbers AS (
    SELECT run, event_id, name, str_value, coalesce(int64_value, try_cast(uint64_value AS BIGINT)) AS number
    FROM xspace_stats
    WHERE event_id IS NOT NULL AND name IN (
        'allocator_name', 'index_on_host', 'bytes_allocated', 'bytes_reserved', 'bytes_available', 'peak_bytes_in_use'
    )
), levels AS (
    SELECT
        run,
        coalesce(
            max(str_value) FILTER (name = 'allocator_name'), 'device ' || max(number) FILTER (name = 'index_on_host')
        ) AS allocator,
        max(number) FILTER (name = 'bytes_allocated') AS allocated,
        max(number) FILTER (name = 'bytes_reserved') AS reserved,
        max(number) FILTER (name = 'peak_bytes_in_use') AS lifetime_peak,
        try_cast(sum(number) FILTER (starts_with(name, 'bytes_')) AS BIGINT) AS capacity
    FROM numbers
    GROUP BY run, event_id
    HAVING coalesce(allocated, lifetime_peak) IS NOT NULL
)
SELECT
    run, run_id, allocator,
    max(allocated) AS peak_bytes,
    max(lifetime_peak) AS lifetime_peak_bytes,
    max(reserved) AS reserved_bytes,
    max(capacity) AS capacity_bytes
FROM runs
JOIN levels USING (run)
GROUP BY run, run_id, allocator;

COMMENT ON VIEW allocator_stats IS 'How close an XSpace''s allocators came to full: one row per run and allocator.';
COMMENT ON COLUMN allocator_stats.allocator IS 'Its name, such as `GPU_0_bfc`; on a TPU host, `device` and its index.';
COMMENT ON COLUMN allocator_stats.peak_bytes IS 'The most bytes in use during the capture. `memory_peaks` has each step''s.';
COMMENT ON COLUMN allocator_stats.lifetime_peak_bytes IS 'The most bytes in use since the process began.';
COMMENT ON COLUMN allocator_stats.reserved_bytes IS 'The most bytes set aside beyond those in use, as programs'' scratch space.';
COMMENT ON COLUMN allocator_stats.capacity_bytes IS 'The bytes that it has in all: in use, reserved and free.';

-- Hosts are compared step by step, over the steps that all of them recorded.
CREATE VIEW host_lags AS
WITH hosts AS (
    SELECT run, run_id, origin_nanos, tags['capture'] AS capture, tags['host'] AS host,
        count(*) OVER (PARTITION BY capture) AS hosts
    FROM runs
    WHERE kind = 'xspace' AND capture IS NOT NULL AND steps <> []
), compared AS (
    SELECT
        *,
        (origin_nanos - min(origin_nanos) OVER together) / 1e3 + start_picos / 1e6 AS start_micros,
        wall_micros - min(wall_micros) OVER together AS lag_micros
    FROM hosts
    JOIN _step_spans USING (run)
    LEFT JOIN _step_input_waits USING (run, step)
    WINDOW together AS (PARTITION BY capture, step)
    QUALIFY count(*) OVER together = hosts
), started AS (
    SELECT *, start_micros - min(start_micros) OVER (PARTITION BY capture, step) AS late_micros FROM compared
), means AS (
    SELECT
        run, run_id, capture, host,
        count(*) AS steps,
        avg(wall_micros) AS wall_micros,
        avg(lag_micros) AS lag_micros,
        avg(late_micros) AS late_micros,
        avg(input_wait_micros) AS input_wait_micros
    FROM started
    GROUP BY ALL
)
SELECT *, rank() OVER (PARTITION BY capture ORDER BY lag_micros DESC) AS rank FROM means;

COMMENT ON VIEW host_lags IS 'Which host of a capture lags: one row per XSpace run. Times are means over the shared steps.';
COMMENT ON COLUMN host_lags.capture IS 'The tag `capture`: runs that share it are compared.';
COMMENT ON COLUMN host_lags.host IS 'The tag `host`.';
COMMENT ON COLUMN host_lags.steps IS 'How many steps all hosts of the capture recorded.';
COMMENT ON COLUMN host_lags.wall_micros IS 'The host''s step time, in microseconds.';
COMMENT ON COLUMN host_lags.lag_micros IS 'How much longer it took than the step''s fastest host, in microseconds.';
COMMENT ON COLUMN host_lags.late_micros IS 'How much later it began than the first host, in microseconds, by their own clocks.';
COMMENT ON COLUMN host_lags.input_wait_micros IS 'Its wait for input, in microseconds.';
COMMENT ON COLUMN host_lags.rank IS '1 for the host with the most `lag_micros` in its capture.';
