-- The three costliest layers, op types and lines of a run's steady steps, each with its share of the time of all ops.
-- That is the time on the accelerators if any ran ops, else on the host, and without waits for input or the compiler.

-- Summarized: _costliest
CREATE VIEW _costliest AS
WITH node_times AS (
    SELECT run, node_id, side, sum(self_picos) AS picos
    FROM _op_intervals
    SEMI JOIN _steady_steps USING (run, step)
    WHERE activity NOT IN ('background', 'input', 'compile') AND self_picos > 0
    GROUP BY run, node_id, side
    -- `device` sorts before `host`.
    QUALIFY side = min(side) OVER (PARTITION BY run)
), labelled_times AS (
    SELECT
        run, picos,
        unnest(['layer', 'op', 'line']) AS label,
        unnest([layer, op, parse_filename(file) || ':' || lineno]) AS name
    FROM node_times
    JOIN _labelled_nodes USING (run, node_id)
), shares AS (
    -- The nodes without a layer or line are in a group whose name is NULL, so each label's groups hold all the time.
    SELECT run, label, name, sum(picos) / sum(sum(picos)) OVER (PARTITION BY run, label) AS share
    FROM labelled_times
    GROUP BY run, label, name
), rankings AS (
    SELECT run, label, min_by({'name': name, 'share': share}, (-share, name), 3) AS entries
    FROM shares
    WHERE name IS NOT NULL AND share >= 0.005
    GROUP BY run, label
)
SELECT
    run,
    any_value(entries) FILTER (label = 'layer') AS layers,
    any_value(entries) FILTER (label = 'op') AS op_types,
    any_value(entries) FILTER (label = 'line') AS lines
FROM rankings
GROUP BY run;
