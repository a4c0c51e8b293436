-- The scope, graph and code views: one row per shown vertex of a stored tree.
--
-- A vertex's subtree is the range of pre-order positions from `pre` to `pre + span`. So window functions can do what
-- would otherwise take recursion, in any depth of tree, and a filter on `run` passes through them to the files:
--
--   a total               is a sum over `subtree`;
--   "at or under an X"    holds where the furthest end of any X so far is not before this vertex;
--   a sum over ancestors  is all that has begun (`pre_order`) less all that has ended (`post_order`).

CREATE MACRO _tfprof_vertices(view_name, chosen, o) AS TABLE
WITH members AS (
    SELECT
        *,
        CASE view_name WHEN 'scope' THEN scope_position WHEN 'graph' THEN graph_position ELSE code_position END AS pre,
        -- A scope's own node counts even when only the nodes below it match `account_type_regexes`.
        if(view_name = 'code', weight, 1) AS factor
    FROM _tfprof_nodes(chosen, o)
),
vertex_sums AS (
    SELECT
        run,
        pre,
        min(node_id) AS node_id,
        count(*) FILTER (weight > 0) AS member_count,
        sum(COLUMNS('^(run_count|.*exec_micros|.*_bytes|parameters|float_ops)$') * factor)::BIGINT
    FROM members
    GROUP BY run, pre
)
SELECT
    t.run,
    t.position AS pre,
    t.descendants AS span,
    -- A very deep scope stores only its last part, and the id of a node that has the rest. Full names take space by the
    -- square of the depth, so they are put together only where they may be matched or shown.
    CASE
        WHEN below.name IS NULL OR (t.depth > _max_depth(o) AND o['start_name_regexes'] = ['.*']) THEN t.name
        ELSE array_to_string(string_split(below.name, '/')[:t.depth], '/')
    END AS name,
    vertex_sums.node_id,
    coalesce(COLUMNS('^(member_count|run_count|.*exec_micros|.*_bytes|parameters|float_ops)$'), 0),
    t.position > 0 AND CASE
        WHEN vertex_sums.node_id IS NOT NULL THEN vertex_sums.member_count > 0
        WHEN view_name = 'scope' THEN _matches('_kTFScopeParent', o['account_type_regexes'])
        ELSE o['account_type_regexes'] = ['.*']
    END AS is_accounted
FROM trees t
LEFT JOIN vertex_sums ON vertex_sums.run = t.run AND vertex_sums.pre = t.position
LEFT JOIN (SELECT run, node_id, name FROM nodes WHERE view_name = 'scope' AND (chosen IS NULL OR run = chosen)) below
    ON below.run = t.run AND below.node_id = t.frame_node_id
WHERE t.tree = view_name AND (chosen IS NULL OR t.run = chosen);

-- The vertices that the options leave, with the totals from before any was hidden.
CREATE MACRO _tfprof_shown(view_name, chosen, o) AS TABLE
WITH accounted_vertices AS (
    FROM _tfprof_vertices(view_name, chosen, o)
    WINDOW subtree AS (PARTITION BY run ORDER BY pre RANGE BETWEEN CURRENT ROW AND span FOLLOWING)
    QUALIFY pre = 0 OR if(view_name = 'graph', is_accounted, bool_or(is_accounted) OVER subtree)
),
vertices_from_start AS (
    SELECT
        *,
        sum(COLUMNS('^(run_count|.*exec_micros|.*_bytes|parameters|float_ops)$')) OVER subtree AS 'total_\0',
        count(*) OVER subtree - (pre = 0)::BIGINT AS total_definition_count
    FROM accounted_vertices
    WINDOW
        subtree AS (PARTITION BY run ORDER BY pre RANGE BETWEEN CURRENT ROW AND span FOLLOWING),
        pre_order AS (PARTITION BY run ORDER BY pre ROWS UNBOUNDED PRECEDING)
    QUALIFY pre = 0 OR max(if(pre > 0 AND _matches(name, o['start_name_regexes']), pre + span, 0)) OVER pre_order >= pre
),
untrimmed_vertices AS (
    SELECT *, if(_matches(name, o['trim_name_regexes']), pre + span, 0) AS trim_end
    FROM vertices_from_start
    WINDOW
        subtree AS (PARTITION BY run ORDER BY pre RANGE BETWEEN CURRENT ROW AND span FOLLOWING),
        earlier AS (PARTITION BY run ORDER BY pre ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        post_order AS (PARTITION BY run ORDER BY pre + span, pre DESC)
    QUALIFY pre = 0 OR (
        row_number() OVER earlier - row_number() OVER post_order + count(*) OVER subtree <= _max_depth(o)
        AND max(trim_end) OVER earlier < pre
        -- Trimming hides what is below a match. The code view hides the matching frame too.
        AND (view_name <> 'code' OR trim_end = 0))
)
FROM untrimmed_vertices
-- Scope and graph test a vertex's own parameters and FLOPs, and the code view has no minimum of occurrences.
WHERE pre = 0 OR _passes(
    o,
    untrimmed_vertices,
    if(view_name = 'code', total_parameters, parameters),
    if(view_name = 'code', total_float_ops, float_ops),
    if(view_name = 'code', o['min_occurrence'], run_count));

CREATE MACRO _tfprof_tree(view_name, chosen, o) AS TABLE
WITH shown_vertices AS (
    SELECT shown.*, r.run_id
    FROM _tfprof_shown(view_name, chosen, o) shown
    JOIN _tfprof_runs(chosen, o) r ON r.run = shown.run
    UNION ALL BY NAME
    FROM _tfprof_guard(chosen, o)
),
vertices_with_totals AS (
    SELECT
        COLUMNS(lambda c: c NOT LIKE 'total%'),
        _total(view_name, o, sum(run_count) OVER subtree, total_run_count) AS total_run_count,
        _total(view_name, o, sum(exec_micros) OVER subtree, total_exec_micros) AS total_exec_micros,
        _total(view_name, o, sum(accelerator_exec_micros) OVER subtree, total_accelerator_exec_micros)
            AS total_accelerator_exec_micros,
        _total(view_name, o, sum(cpu_exec_micros) OVER subtree, total_cpu_exec_micros) AS total_cpu_exec_micros,
        _total(view_name, o, sum(requested_bytes) OVER subtree, total_requested_bytes) AS total_requested_bytes,
        _total(view_name, o, sum(peak_bytes) OVER subtree, total_peak_bytes) AS total_peak_bytes,
        _total(view_name, o, sum(residual_bytes) OVER subtree, total_residual_bytes) AS total_residual_bytes,
        _total(view_name, o, sum(output_bytes) OVER subtree, total_output_bytes) AS total_output_bytes,
        _total(view_name, o, sum(parameters) OVER subtree, total_parameters) AS total_parameters,
        _total(view_name, o, sum(float_ops) OVER subtree, total_float_ops) AS total_float_ops,
        -- The root counts itself in this total only under `account_displayed_op_only`.
        _total(view_name, o, count(*) OVER subtree, total_definition_count) AS total_definition_count,
        count(*) OVER subtree AS size,
        row_number() OVER subtree - row_number() OVER post_order + count(*) OVER subtree - 1 AS depth,
        lag(pre) OVER subtree AS previous,
        lag(pre + span) OVER subtree AS previous_end
    FROM shown_vertices
    WINDOW
        subtree AS (PARTITION BY run ORDER BY pre RANGE BETWEEN CURRENT ROW AND span FOLLOWING),
        post_order AS (PARTITION BY run ORDER BY pre + span, pre DESC)
),
-- A first child comes right after its parent, and its siblings are the next vertices of its depth.
vertices_with_parents AS (
    SELECT
        *,
        max(if(previous_end >= pre, previous, NULL)) OVER (PARTITION BY run, depth ORDER BY pre) AS parent,
        _sort_key(o['order_by'], vertices_with_totals, if(view_name = 'code', member_count, NULL)) AS sort_key
    FROM vertices_with_totals
),
sorted_siblings AS (
    SELECT *, (sum(size) OVER siblings - size + (pre > 0)::BIGINT)::BIGINT AS after_parent
    FROM vertices_with_parents
    WINDOW siblings AS (
        PARTITION BY run, parent ORDER BY sort_key DESC, if(sort_key IS NULL, name, NULL), pre ROWS UNBOUNDED PRECEDING)
),
positioned_vertices AS (
    SELECT
        *,
        (sum(after_parent) OVER pre_order - sum(after_parent) OVER post_order + sum(after_parent) OVER subtree)::BIGINT
            AS position
    FROM sorted_siblings
    WINDOW
        subtree AS (PARTITION BY run ORDER BY pre RANGE BETWEEN CURRENT ROW AND span FOLLOWING),
        pre_order AS (PARTITION BY run ORDER BY pre ROWS UNBOUNDED PRECEDING),
        post_order AS (PARTITION BY run ORDER BY pre + span, pre DESC ROWS UNBOUNDED PRECEDING)
)
SELECT
    run,
    run_id,
    position,
    if(position > 0, position - after_parent, NULL) AS parent_position,
    depth,
    name,
    COLUMNS('^(total_.*|run_count|.*exec_micros|.*_bytes|parameters|float_ops)$'),
    -- The public views leave this column out. The renderers use it to find the vertex's node.
    {'pre': pre, 'span': span, 'size': size, 'node_id': node_id, 'is_accounted': is_accounted} AS vertex
FROM positioned_vertices;
