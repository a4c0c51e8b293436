-- What the steady steps of a run spend their time on. Findings are measured against this.

-- One row per timed run. Each part is summed over the steps and averaged over the devices. `micros` leaves compiling
-- out, since one long compilation would make every other cost look small.
CREATE VIEW _usual_steps AS
WITH device_totals AS (
    SELECT
        run, device, count(DISTINCT step) AS steps,
        sum(picos) FILTER (part <> 'compile') / 1e6 AS micros,
        sum(picos) FILTER (part = 'communication') / 1e6 AS communication,
        sum(picos) FILTER (part = 'copy') / 1e6 AS copy,
        sum(picos) FILTER (part = 'input') / 1e6 AS input,
        sum(picos) FILTER (part = 'idle') / 1e6 AS idle
    FROM _step_part_rows
    SEMI JOIN (FROM _step_times WHERE is_steady) USING (run, step)
    GROUP BY run, device
), run_totals AS (
    SELECT
        run, max(steps) AS steps, avg(COLUMNS(['micros', 'communication', 'copy', 'input', 'idle'])),
        count(*) FILTER (device <> 'host') AS accelerators,
        arg_max(device, (idle, device)) AS idlest_device, max(idle) AS most_idle, min(idle) AS least_idle
    FROM device_totals
    GROUP BY run
)
SELECT
    run_totals.*, miss_accelerator_stream,
    run_totals.steps > 1 OR steps_from IS DISTINCT FROM 'whole capture' AS has_steps
FROM run_totals
JOIN runs USING (run)
WHERE micros > 0;

CREATE VIEW _steady_events AS
FROM _events SEMI JOIN (FROM _step_times WHERE is_steady) USING (run, step);
