-- Each change of an allocator's level, in order: the node whose buffer it is, the change, and the level after it.

-- A step's own allocations, added up from 0. The clock has only microseconds. Within one, releases of older buffers come
-- first and each execution's records stay together, so that buffers which may not have overlapped are not added up.
CREATE VIEW _replayed_levels AS
WITH changes AS (
    SELECT
        run, step, node_id, event_id, alloc_micros, alloc_bytes,
        coalesce(allocator_name, canonical_device) AS name,
        regexp_extract(device, '^.*/task:\d+/') AS task,
        alloc_micros::DOUBLE - coalesce(origin_nanos, 0) // 1000 AS time_micros,
        alloc_bytes < 0 AND sum(alloc_bytes) OVER same_size >= 0 AS releases_older
    FROM allocations
    JOIN runs USING (run)
    LEFT JOIN nodes USING (run, node_id)
    WHERE bytes_in_use IS NULL
    WINDOW same_size AS (
        PARTITION BY run, step, node_id, event_id, allocator_name, abs(alloc_bytes::HUGEINT)
        ORDER BY alloc_micros, alloc_bytes ROWS UNBOUNDED PRECEDING
    )
),
-- Every worker has an allocator of the same name, so where there are several, the task goes in front of it.
changes_by_allocator AS (
    SELECT *, if(min(task) OVER whole <> max(task) OVER whole, task || name, name) AS allocator
    FROM changes
    WINDOW whole AS (PARTITION BY run)
)
SELECT
    run, step, allocator, time_micros, node_id,
    row_number() OVER replay - 1 AS position,
    alloc_bytes AS change_bytes,
    try_cast(sum(alloc_bytes) OVER replay AS BIGINT) AS bytes
FROM changes_by_allocator
WINDOW replay AS (
    PARTITION BY run, step, allocator
    ORDER BY alloc_micros, releases_older DESC, event_id, node_id, alloc_bytes DESC ROWS UNBOUNDED PRECEDING
);

-- An XSpace states the level at each allocation and release. A release undoes the allocation at its address.
CREATE VIEW _xspace_levels AS
WITH changes AS (
    SELECT *, name = 'MemoryDeallocation' AS is_release
    FROM (SELECT * EXCLUDE (bytes) FROM events)
    JOIN _allocator_events USING (run, event_id)
    WHERE bytes IS NOT NULL
)
SELECT
    run, step, allocator,
    start_picos / 1e6 AS time_micros,
    if(is_release, lag(node_id) OVER buffer, node_id) AS node_id,
    row_number() OVER (PARTITION BY run, step, allocator ORDER BY start_picos, event_id) - 1 AS position,
    if(is_release, -lag(if(is_release, NULL, size)) OVER buffer, size) AS change_bytes,
    bytes
FROM changes
WINDOW buffer AS (PARTITION BY run, step, allocator, address ORDER BY start_picos, event_id);

-- A timeline saved with `show_memory` has a counter for each allocator, as in `{"cpu": 4096}`.
CREATE VIEW _timeline_levels AS
SELECT
    run, steps[1] AS step, name AS allocator,
    ts_micros - origin_nanos // 1000 AS time_micros,
    row_number() OVER (PARTITION BY run, name ORDER BY ts_micros, event_id) - 1 AS position,
    try_cast(regexp_extract(args, ':\s*(-?\d+)\s*}$', 1) AS BIGINT) AS bytes
FROM timeline_records
JOIN runs USING (run)
WHERE phase = 'C' AND category = 'Memory';

-- Where the allocator states its level with each change, as PyTorch's does, there is nothing to add up.
CREATE VIEW _stated_levels AS
SELECT
    run, step, node_id, allocator_name AS allocator, alloc_bytes AS change_bytes, bytes_in_use AS bytes,
    (alloc_micros - origin_nanos // 1000)::DOUBLE AS time_micros,
    row_number() OVER (PARTITION BY run, step, allocator_name ORDER BY position) - 1 AS position
FROM allocations
JOIN runs USING (run)
WHERE bytes_in_use IS NOT NULL;

CREATE VIEW _memory_levels AS
SELECT * FROM _replayed_levels
UNION ALL BY NAME
SELECT * FROM _stated_levels
UNION ALL BY NAME
SELECT * FROM _xspace_levels
UNION ALL BY NAME
SELECT * FROM _timeline_levels;
