-- What tfprof's graph timeline draws, for one run and one step.

-- One row per execution that tfprof keeps. A RunMetadata's come from `node_stats`, filtered by tfprof's own rules.
CREATE MACRO _tfprof_intervals(chosen, o) AS TABLE
WITH step_node_stats AS (
    FROM node_stats WHERE run = chosen AND step = o['step']
)
SELECT
    s.event_id,
    s.node_id,
    lower(s.device) AS device,
    s.all_start_micros::DOUBLE AS start_micros,
    greatest(s.op_end_rel_micros, 1)::DOUBLE AS micros
FROM step_node_stats s
JOIN nodes n ON n.run = s.run AND n.node_id = s.node_id
WHERE s.all_start_micros > 0 AND (lower(s.device) = n.canonical_device OR contains(lower(s.device), 'stream:all'))
UNION ALL
SELECT
    e.event_id,
    e.node_id,
    concat_ws('/', e.device, e.lane),
    -- A double has no room for both the date and the fractions of a microsecond that other captures have.
    if(r.kind = 'profile', r.origin_nanos // 1000 + e.start_picos // 1000000, e.start_picos / 1e6),
    e.duration_picos / 1e6
FROM events e
JOIN runs r ON r.run = e.run
WHERE e.run = chosen AND e.step = o['step'] AND e.category IN ('op', 'kernel') AND NOT EXISTS (FROM step_node_stats);

-- One row per accounted node that ran on a known device. `position` is NULL if it is not shown.
CREATE MACRO _tfprof_drawable(chosen, o) AS TABLE
SELECT n.node_id, n.name, n.canonical_device, shown.position
FROM _tfprof_nodes(chosen, o) n
JOIN execs e ON e.run = n.run AND e.node_id = n.node_id AND e.step = o['step']
JOIN runs r ON r.run = n.run
LEFT JOIN _tfprof_tree('graph', chosen, o) shown ON shown.vertex.node_id = n.node_id
WHERE n.weight > 0 AND n.canonical_device <> '' AND (e.all_start_micros <> 0 OR r.kind IN ('xspace', 'xspace_json', 'timeline', 'pytorch'));

-- One row per box, with the boxes on other devices that it feeds. Of executions that start together, tfprof draws one.
CREATE MACRO _tfprof_boxes(chosen, o) AS TABLE
WITH executions AS (
    SELECT i.*, n.name, n.position, regexp_full_match(i.device, '.*/(device:)?[cg]pu:\d+') AS is_plain
    FROM _tfprof_intervals(chosen, o) i
    JOIN _tfprof_drawable(chosen, o) n ON n.node_id = i.node_id
),
boxes AS (
    SELECT *, min(position) OVER (PARTITION BY device) AS first_use
    FROM executions
    WHERE position IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY device, start_micros ORDER BY position, event_id) = 1
),
arrows AS (
    SELECT
        source.device,
        source.start_micros,
        list({'device': box.device, 'start_micros': box.start_micros} ORDER BY box.device, box.start_micros) AS consumers
    FROM boxes box
    JOIN edges e ON e.run = chosen AND e.node_id = box.node_id
    JOIN executions source ON source.node_id = e.source_id
    WHERE box.is_plain AND source.is_plain AND source.device <> box.device
    GROUP BY ALL
)
SELECT dense_rank() OVER (ORDER BY first_use, device) - 1 AS pid, device, start_micros, micros, name, consumers
FROM boxes
LEFT JOIN arrows USING (device, start_micros);

-- One row per accelerator: its allocator's bytes in use over time, and each change in what a node holds.
CREATE MACRO _tfprof_device_memory(chosen, o) AS TABLE
WITH accelerator_nodes AS (
    FROM _tfprof_drawable(chosen, o) WHERE position IS NOT NULL AND NOT contains(canonical_device, 'cpu')
),
samples AS (
    SELECT
        n.canonical_device AS device,
        m.memory_micros AS micros,
        arg_max(m.allocator_bytes_in_use, (n.position, m.position)) AS bytes
    FROM accelerator_nodes n
    JOIN memory m ON m.run = chosen AND m.node_id = n.node_id
    WHERE m.step = o['step'] AND m.memory_micros > 0
    GROUP BY ALL
),
-- A node holds from the start the most persistent memory that it has in any step.
deltas AS (
    SELECT node_id, 0 AS micros, max(bytes) AS bytes
    FROM (SELECT node_id, sum(accelerator_persistent_bytes) AS bytes FROM memory WHERE run = chosen GROUP BY node_id, step)
    GROUP BY node_id
    UNION ALL
    SELECT node_id, alloc_micros, alloc_bytes
    FROM allocations
    WHERE run = chosen AND step = o['step'] AND is_dropped_by_tfprof IS NOT true
),
changes AS (
    SELECT
        n.canonical_device AS device,
        d.micros,
        n.name,
        sum(d.bytes) OVER (PARTITION BY d.node_id ORDER BY d.micros)::BIGINT AS held_bytes
    FROM accelerator_nodes n
    JOIN deltas d ON d.node_id = n.node_id
)
SELECT
    device,
    (SELECT list({'micros': micros, 'bytes': bytes} ORDER BY micros) FROM samples s WHERE s.device = d.device) AS samples,
    (SELECT list({'micros': micros, 'name': name, 'held_bytes': held_bytes} ORDER BY micros)
     FROM changes c WHERE c.device = d.device) AS changes
FROM (SELECT DISTINCT canonical_device AS device FROM accelerator_nodes) d;
