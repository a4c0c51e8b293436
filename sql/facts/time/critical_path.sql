-- The critical path as it happened: from a step's last interval, back to whatever each one had to wait for.
-- Every link leads to an earlier interval, so loops unroll and no cycle can arise.

-- Intervals are known by their `finish` here, so that the greatest of several is the one that ended last.
CREATE MACRO _critical_path(chosen_run, chosen_step) AS TABLE
WITH RECURSIVE intervals AS MATERIALIZED (
    SELECT *, min(place) OVER (PARTITION BY run, step) AS step_key FROM _path_intervals(chosen_run, chosen_step)
), timed_nodes AS MATERIALIZED (
    SELECT DISTINCT run, node_id FROM intervals
), chosen_edges AS MATERIALIZED (
    SELECT DISTINCT run, node_id, source_id
    FROM edges
    WHERE (chosen_run IS NULL OR run = chosen_run) AND source_id <> node_id
), barriers AS MATERIALIZED (
    -- An untimed node with many inputs, such as a `tf.group`. Linking each of its consumers to each of its inputs would
    -- cost their product, so it gathers its inputs' intervals once and offers them as its own.
    SELECT run, node_id FROM chosen_edges ANTI JOIN timed_nodes USING (run, node_id) GROUP BY ALL HAVING count(*) > 4
), links AS MATERIALIZED (
    SELECT e.*, t.node_id IS NOT NULL AS is_timed, b.node_id IS NOT NULL AS is_barrier
    FROM chosen_edges e
    LEFT JOIN timed_nodes t ON t.run = e.run AND t.node_id = e.source_id
    LEFT JOIN barriers b ON b.run = e.run AND b.node_id = e.source_id
), inputs AS (
    -- An input that was fused or folded away has no time, so its own inputs stand in for it, a few deep.
    SELECT links.*, is_gathered, 0 AS hops
    FROM links
    JOIN (SELECT *, false AS is_gathered FROM timed_nodes UNION ALL SELECT *, true FROM barriers) USING (run, node_id)
    UNION
    SELECT i.run, i.node_id, l.source_id, l.is_timed, l.is_barrier, i.is_gathered, i.hops + 1
    FROM inputs i
    JOIN links l ON l.run = i.run AND l.node_id = i.source_id
    WHERE NOT i.is_timed AND (i.is_gathered OR NOT i.is_barrier) AND i.hops < 8
), offers_and_takers AS (
    -- Each node's intervals, in one order with those that take from it. An ASOF join on so many keys is far slower.
    SELECT step_key, node_id AS source_id, place, finish, true AS is_offer FROM intervals WHERE node_id IS NOT NULL
    UNION ALL
    SELECT step_key, barrier_id, place, finish, true
    FROM intervals
    JOIN (SELECT DISTINCT run, node_id AS barrier_id, source_id AS node_id FROM inputs WHERE is_gathered AND is_timed)
        USING (run, node_id)
    UNION ALL
    SELECT step_key, source_id, place, finish, false
    FROM intervals
    JOIN (SELECT DISTINCT run, node_id, source_id FROM inputs WHERE is_timed OR is_barrier) USING (run, node_id)
    WHERE NOT is_resumed
), last_inputs AS (
    SELECT finish, max(offered) AS last_input
    FROM (
        SELECT finish, max(if(is_offer, finish, NULL)) OVER earlier AS offered
        FROM offers_and_takers
        WINDOW earlier AS (PARTITION BY step_key, source_id ORDER BY place, is_offer ROWS UNBOUNDED PRECEDING)
        QUALIFY NOT is_offer
        UNION ALL
        -- A kernel also waits for its op's launch, and for that op's earlier kernels on the same accelerator.
        SELECT finish, greatest(max(if(side = 'host', finish, NULL)) OVER of_node, max(finish) OVER on_device)
        FROM intervals
        SEMI JOIN (SELECT run, node_id FROM intervals WHERE side = 'device') USING (run, node_id)
        WINDOW of_node AS (PARTITION BY step_key, node_id ORDER BY place ROWS UNBOUNDED PRECEDING),
            on_device AS (
                PARTITION BY step_key, node_id, device ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            )
        QUALIFY side = 'device' AND NOT is_resumed
    )
    GROUP BY finish
), starts_and_ends AS (
    SELECT
        step_key, if(lane IS NULL, NULL, hash(device, lane)) AS lane_key, finish, side, blocks_the_step, is_bare_copy,
        unnest([start_picos, if(end_picos > start_picos, end_picos, NULL)]) AS at_picos,
        unnest([NULL, finish]) AS ended
    FROM intervals
), last_ends AS (
    SELECT
        finish,
        -- The host goes on while an accelerator copies, unless the copy is an op's.
        if(side = 'host', max(if(is_bare_copy, NULL, ended)) OVER in_step, max(ended) OVER in_step) AS last_ended,
        max(if(blocks_the_step, ended, NULL)) OVER in_step AS last_block,
        CASE WHEN lane_key IS NOT NULL THEN max(ended) OVER on_lane END AS last_on_lane
    FROM starts_and_ends
    WHERE at_picos IS NOT NULL
    WINDOW in_step AS (PARTITION BY step_key ORDER BY at_picos, ended ROWS UNBOUNDED PRECEDING),
        on_lane AS (PARTITION BY step_key, lane_key ORDER BY at_picos, ended ROWS UNBOUNDED PRECEDING)
    QUALIFY ended IS NULL
), causes AS MATERIALIZED (
    -- Beside its inputs, an interval needs its thread or stream to be free, and any compilation or wait for data to be
    -- over. With no input known, it is taken to have waited for whatever ended last before it.
    SELECT
        finish, step_key,
        CASE WHEN last_input IS NOT NULL THEN greatest(last_input, last_on_lane, last_block)
             WHEN is_resumed THEN coalesce(last_on_lane, last_ended)
             ELSE last_ended
        END AS cause,
        coalesce(cause = last_input, false) AS is_input
    FROM intervals
    JOIN last_ends USING (finish)
    LEFT JOIN last_inputs USING (finish)
), walk AS (
    -- Each round doubles both the length of every jump and the part of the path that is known.
    SELECT finish, cause AS jump, finish = max(finish) OVER (PARTITION BY step_key) AS is_on_path FROM causes
    UNION ALL
    SELECT w.finish, landing.jump, w.is_on_path OR known.finish IS NOT NULL
    FROM walk w
    LEFT JOIN walk landing ON landing.finish = w.jump
    LEFT JOIN (FROM walk WHERE is_on_path) known ON known.jump = w.finish
    WHERE EXISTS (FROM walk WHERE is_on_path AND jump IS NOT NULL)
)
SELECT
    i.run, r.run_id, i.step,
    row_number() OVER along - 1 AS position,
    i.event_id, i.node_id, coalesce(n.name, i.own_name) AS name, n.true_op AS op, i.side, i.device,
    (i.start_picos - min(i.start_picos) OVER along) / 1e6 AS start_micros,
    -- A launch may go on after its kernel has started. From there on it holds nothing up.
    (least(i.end_picos, lead(i.start_picos) OVER along) - i.start_picos) / 1e6 AS micros,
    greatest(i.start_picos - lag(i.end_picos) OVER along, 0) / 1e6 AS wait_micros,
    CASE WHEN is_input THEN 'input' WHEN cause IS NOT NULL THEN 'order' END AS waited_for
FROM (SELECT DISTINCT finish FROM walk WHERE is_on_path)
JOIN intervals i USING (finish)
JOIN causes USING (finish)
JOIN runs r ON r.run = i.run
LEFT JOIN (FROM nodes WHERE chosen_run IS NULL OR run = chosen_run) n ON n.run = i.run AND n.node_id = i.node_id
WINDOW along AS (PARTITION BY i.step_key ORDER BY i.place)
ORDER BY i.run, i.step, position;

CREATE MACRO critical_path(run := NULL, step := NULL) AS TABLE
SELECT path.* FROM (SELECT run) CROSS JOIN _critical_path(run::VARCHAR, step::BIGINT) path;

COMMENT ON MACRO TABLE critical_path IS 'The chain of ops, kernels, waits for data and compilations that decided when a step ended: one row per interval on it, for one run and step or, by default, for all. [docs/time.md](time.md#the-critical-path) describes each column.';
