-- What the allocators state about themselves at each allocation and release.

-- In an XSpace, each allocation and release states its allocator's figures. A TPU's allocator has an index, not a name.
CREATE VIEW _allocator_events AS
WITH numbers AS (
    SELECT run, event_id, name, str_value, coalesce(int64_value::HUGEINT, uint64_value) AS number
    FROM xspace_stats
    WHERE event_id IS NOT NULL AND name IN (
        'allocator_name', 'index_on_host', 'bytes_allocated', 'bytes_reserved', 'bytes_available', 'peak_bytes_in_use',
        'allocation_bytes', 'addr'
    )
)
SELECT
    run, event_id,
    coalesce(
        max(str_value) FILTER (name = 'allocator_name'), 'device ' || max(number) FILTER (name = 'index_on_host')
    ) AS allocator,
    -- What a TPU reserves for its programs' scratch space is as much in use as what it has allocated.
    try_cast(
        max(number) FILTER (name = 'bytes_allocated') + coalesce(max(number) FILTER (name = 'bytes_reserved'), 0) AS BIGINT
    ) AS bytes,
    try_cast(max(number) FILTER (name = 'bytes_reserved') AS BIGINT) AS reserved,
    try_cast(sum(number) FILTER (starts_with(name, 'bytes_')) AS BIGINT) AS capacity,
    try_cast(max(number) FILTER (name = 'peak_bytes_in_use') AS BIGINT) AS lifetime_peak,
    try_cast(max(number) FILTER (name = 'allocation_bytes') AS BIGINT) AS size,
    max(number) FILTER (name = 'addr') AS address
FROM numbers
GROUP BY run, event_id
HAVING coalesce(bytes, lifetime_peak) IS NOT NULL
UNION ALL BY NAME
SELECT run, allocator_name AS allocator, bytes_in_use AS bytes, bytes_reserved - bytes_in_use AS reserved
FROM allocations
WHERE bytes_in_use IS NOT NULL;
