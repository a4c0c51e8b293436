-- The intervals that a critical path can pass through.

-- An op that holds others is cut into the pieces between them, or the path would be the one op that holds all others.
-- `place` orders the intervals by their starts, and `finish` by their ends. Each is unique across all chosen runs.
CREATE MACRO _path_intervals(chosen_run, chosen_step) AS TABLE
WITH work_and_compiling AS (
    SELECT
        run, step, event_id, parent_id, node_id, side, device, lane, start_picos, start_picos + picos AS end_picos,
        if(node_id IS NULL, short_name, NULL) AS own_name,
        node_id IS NULL AND activity = 'input' AS blocks_the_step,
        node_id IS NULL AND activity = 'copy' AS is_bare_copy,
        activity <> 'input' AND self_picos < picos AS holds_others
    FROM _work
    WHERE activity <> 'compile'
    UNION ALL
    SELECT
        run, p.step, event_id, NULL, NULL, 'host', device, lane, p.start_picos, p.start_picos + p.duration_picos,
        concat_ws(' ', phase, program), true, false, false
    FROM _compile_phases p
    LEFT JOIN _events USING (run, event_id)
), work AS MATERIALIZED (
    FROM work_and_compiling WHERE (chosen_run IS NULL OR run = chosen_run) AND step = coalesce(chosen_step, step)
), gaps_between_children AS (
    SELECT
        run, parent_id AS event_id, start_picos AS to_picos,
        lag(end_picos) OVER (PARTITION BY run, parent_id ORDER BY start_picos, event_id) AS from_picos
    FROM work
    WHERE parent_id IS NOT NULL
    UNION ALL
    SELECT run, parent_id, NULL, max(end_picos) FROM work WHERE parent_id IS NOT NULL GROUP BY run, parent_id
), pieces AS (
    SELECT
        work.* REPLACE (coalesce(from_picos, start_picos) AS start_picos, coalesce(to_picos, end_picos) AS end_picos),
        from_picos IS NOT NULL AS is_resumed
    FROM work
    LEFT JOIN gaps_between_children gap USING (run, event_id)
    -- A run from release 1.0.0 does not say which op holds which, so only its innermost ops count.
    WHERE if(gap.event_id IS NULL, NOT holds_others, coalesce(to_picos, end_picos) > coalesce(from_picos, start_picos))
), placed_pieces AS (
    -- Of two ops that start in one microsecond, the input of the other lies deeper in the graph tree.
    SELECT
        pieces.* EXCLUDE (parent_id, holds_others),
        row_number() OVER (ORDER BY run, step, start_picos, end_picos, graph_position DESC, event_id) AS place
    FROM pieces
    LEFT JOIN (FROM nodes WHERE chosen_run IS NULL OR run = chosen_run) USING (run, node_id)
)
SELECT *, row_number() OVER (ORDER BY run, step, end_picos, place) AS finish
FROM placed_pieces
UNION ALL BY NAME
SELECT chosen_run AS run WHERE NOT _known_run(chosen_run);
