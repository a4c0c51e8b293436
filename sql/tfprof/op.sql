-- The op view: one row per shown op type, after the root. The rows form a chain, each the only child of the one before.
CREATE MACRO _tfprof_chain(chosen, o) AS TABLE
-- An op type is sorted by its own sums. They are named `total_*` here, because `_sort_key` reads those names.
WITH types AS (
    SELECT
        run,
        op AS name,
        count(*) AS member_count,
        sum(COLUMNS('^(.*exec_micros|.*_bytes|parameters|float_ops)$') * weight)::BIGINT AS 'total_\0'
    FROM _tfprof_nodes(chosen, o)
    WHERE weight > 0
    GROUP BY run, op
),
ranked_types AS (
    SELECT
        types.run,
        r.run_id,
        row_number() OVER (
            PARTITION BY types.run ORDER BY _sort_key(o['order_by'], types, member_count) DESC, name) AS rank,
        name,
        member_count,
        COLUMNS('^total_(.*)$') AS '\1'
    FROM types
    JOIN _tfprof_runs(chosen, o) r ON r.run = types.run
    UNION ALL BY NAME
    SELECT run, run_id, 0 AS rank, '_TFProfRoot' AS name
    FROM _tfprof_runs(chosen, o)
    UNION ALL BY NAME
    FROM _tfprof_guard(chosen, o)
),
types_with_totals AS (
    SELECT
        *,
        sum(COLUMNS('^(.*exec_micros|.*_bytes|parameters|float_ops)$')) OVER this_and_later AS 'total_\0',
        -- An empty list of start regexes keeps every op type, whereas in the other views it keeps nothing.
        rank - min(rank) FILTER (rank > 0 AND (len(o['start_name_regexes']) = 0 OR _matches(name, o['start_name_regexes'])))
            OVER (PARTITION BY run) AS number
    FROM ranked_types
    WINDOW this_and_later AS (PARTITION BY run ORDER BY rank DESC)
),
-- Options such as `min_micros` are compared with the cumulative totals.
shown_types AS (
    FROM types_with_totals
    WHERE rank = 0 OR number BETWEEN 0 AND _max_depth(o)
    QUALIFY rank = 0 OR (
        NOT bool_or(rank > 0 AND _matches(name, o['trim_name_regexes'])) OVER (PARTITION BY run ORDER BY rank)
        AND _passes(o, types_with_totals, total_parameters, total_float_ops, member_count))
)
SELECT
    run,
    run_id,
    row_number() OVER (PARTITION BY run ORDER BY rank) - 1 AS position,
    nullif(row_number() OVER (PARTITION BY run ORDER BY rank) - 2, -1) AS parent_position,
    row_number() OVER (PARTITION BY run ORDER BY rank) - 1 AS depth,
    name,
    coalesce(COLUMNS('^((accelerator_|cpu_)?exec_micros|[a-z]+_bytes|parameters|float_ops)$'), 0),
    _total('op', o, sum(exec_micros) OVER this_and_later, total_exec_micros) AS total_exec_micros,
    _total('op', o, sum(accelerator_exec_micros) OVER this_and_later, total_accelerator_exec_micros)
        AS total_accelerator_exec_micros,
    _total('op', o, sum(cpu_exec_micros) OVER this_and_later, total_cpu_exec_micros) AS total_cpu_exec_micros,
    _total('op', o, sum(requested_bytes) OVER this_and_later, total_requested_bytes) AS total_requested_bytes,
    _total('op', o, sum(peak_bytes) OVER this_and_later, total_peak_bytes) AS total_peak_bytes,
    _total('op', o, sum(residual_bytes) OVER this_and_later, total_residual_bytes) AS total_residual_bytes,
    _total('op', o, sum(output_bytes) OVER this_and_later, total_output_bytes) AS total_output_bytes,
    _total('op', o, sum(parameters) OVER this_and_later, total_parameters) AS total_parameters,
    _total('op', o, sum(float_ops) OVER this_and_later, total_float_ops) AS total_float_ops
FROM shown_types
WINDOW this_and_later AS (PARTITION BY run ORDER BY rank DESC);
