-- What the findings need to know about the events of a run's steady steps.

CREATE VIEW _steady_events AS
FROM _events SEMI JOIN _steady_steps USING (run, step);

-- Where kernels are shorter than a launch, the accelerator waits briefly before each. A longer gap has another cause.
CREATE VIEW _launch_gaps AS
WITH kernels AS (
    SELECT run, category, picos, start_picos - max(end_picos) OVER earlier AS gap_picos
    FROM _steady_events
    WHERE side = 'device' AND activity NOT IN ('none', 'background')
    WINDOW earlier AS (
        PARTITION BY run, step, device ORDER BY start_picos, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
)
SELECT
    run, count(*) AS small_kernels, median(picos) / 1e6 AS small_kernel_micros,
    sum(gap_picos) FILTER (gap_picos BETWEEN 0 AND 100e6) / 1e6 AS launch_gap_micros
FROM kernels
WHERE category = 'kernel' AND picos < 20e6
GROUP BY run;

CREATE VIEW _memory_bound_kernels AS
WITH limited_nodes AS (
    SELECT run, r.name, sum(self_picos) AS picos
    FROM _steady_events
    JOIN (FROM roofline WHERE bound_by = 'memory' AND share_of_peak >= 0.3) r USING (run, node_id)
    WHERE category = 'kernel' AND activity = 'compute'
    GROUP BY run, r.name
)
SELECT run, sum(picos) / 1e6 AS memory_bound_micros, arg_max(name, (picos, name)) AS costliest_memory_bound
FROM limited_nodes
GROUP BY run;

-- One row per run. Each time and count is a sum over the steady steps and the devices.
-- Summarized: _evidence
CREATE VIEW _evidence AS
WITH named_events AS (
    SELECT run, name, count(*) FILTER (is_eager_call) AS calls, sum(picos) FILTER (activity = 'input') AS wait_picos
    FROM _steady_events
    WHERE is_eager_call OR activity = 'input'
    GROUP BY run, name
), host_events AS (
    SELECT
        run, sum(calls)::BIGINT AS eager_ops,
        regexp_replace(arg_max(name, (wait_picos, name)) FILTER (wait_picos IS NOT NULL), '^EagerLocalExecute: ', '')
            AS longest_wait
    FROM named_events
    GROUP BY run
)
FROM (SELECT run FROM runs)
LEFT JOIN host_events USING (run)
LEFT JOIN _launch_gaps USING (run)
LEFT JOIN _memory_bound_kernels USING (run);
