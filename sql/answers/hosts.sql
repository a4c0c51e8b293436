-- Which host of a capture lags. Hosts are compared step by step, over the steps that all of them recorded.

-- Compares runs: host_lags
CREATE VIEW host_lags AS
WITH host_steps AS (
    SELECT
        run, run_id, tags['capture'] AS capture, tags['host'] AS host, step, wall_micros, period_micros,
        origin_nanos::HUGEINT * 1000 + start_picos AS clock_picos,
        origin_nanos::HUGEINT * 1000 + min(start_picos) OVER (PARTITION BY run) AS first_picos,
        origin_nanos::HUGEINT * 1000 + max(end_picos) OVER (PARTITION BY run) AS last_picos
    FROM runs
    JOIN _step_times USING (run)
    WHERE capture IS NOT NULL AND period_micros IS NOT NULL
), gaps AS (
    SELECT *, first_picos > max(last_picos) OVER (
        PARTITION BY capture ORDER BY first_picos, run ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS follows_gap
    FROM host_steps
), recordings AS (
    -- Folders of one name may hold captures of different days. A gap in time starts another recording.
    SELECT *, sum((follows_gap IS true)::INT) OVER (PARTITION BY capture ORDER BY first_picos) AS recording FROM gaps
), step_lags AS (
    SELECT
        *,
        period_micros - min(period_micros) OVER together AS lag_micros,
        (clock_picos - min(clock_picos) OVER together) / 1e6 AS late_micros
    FROM recordings
    LEFT JOIN _step_input_waits USING (run, step)
    WINDOW together AS (PARTITION BY capture, recording, step)
    QUALIFY count(*) OVER together = count(DISTINCT run) OVER (PARTITION BY capture, recording)
), means AS (
    SELECT
        run, run_id, capture, host, recording,
        count(*) AS steps,
        avg(wall_micros) AS wall_micros,
        avg(lag_micros) AS lag_micros,
        avg(late_micros) AS late_micros,
        avg(input_wait_micros) AS input_wait_micros,
        avg(period_micros) AS period_micros
    FROM step_lags
    GROUP BY ALL
)
SELECT
    * EXCLUDE (recording, period_micros),
    rank() OVER (PARTITION BY capture, recording ORDER BY lag_micros DESC) AS rank,
    period_micros
FROM means;

COMMENT ON VIEW host_lags IS 'Which host of a capture lags: one row per timed run with the tag `capture`. Times are means over the shared steps.';
COMMENT ON COLUMN host_lags.capture IS 'The tag `capture`: runs that share it and overlap in time are compared.';
COMMENT ON COLUMN host_lags.host IS 'The tag `host`.';
COMMENT ON COLUMN host_lags.steps IS 'How many steps all hosts of the capture recorded.';
COMMENT ON COLUMN host_lags.wall_micros IS 'The time from its steps'' start to their end, in microseconds.';
COMMENT ON COLUMN host_lags.lag_micros IS 'How much longer its period was than on the step''s fastest host, in microseconds.';
COMMENT ON COLUMN host_lags.late_micros IS 'How much later it began than the first host, in microseconds, by their own clocks.';
COMMENT ON COLUMN host_lags.input_wait_micros IS 'Its wait for input, in microseconds.';
COMMENT ON COLUMN host_lags.rank IS '1 for the host with the most `lag_micros` in its capture.';
COMMENT ON COLUMN host_lags.period_micros IS 'The host''s step time, as in `steps`, in microseconds.';
