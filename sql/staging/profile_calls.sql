-- What the runs without `op_calls` computed, in the columns of `_calls`.

-- The nodes of the runs that have no `op_calls`: a ProfileProto, an op log or a timeline.
CREATE VIEW _profile_nodes AS
SELECT
    run, node_id, name,
    -- tfprof keeps no op type for the nodes that the runtime adds, but their names often give it away.
    coalesce(true_op, CASE
        WHEN starts_with(name, '_arg_') THEN '_Arg'
        WHEN starts_with(name, '_retval_') THEN '_Retval'
        WHEN regexp_matches(name, '^ConstantFolding/|__cf__\d+$|-PermConst\w+-LayoutOptimizer$') THEN 'Const'
        WHEN regexp_matches(name, '^ConstantFoldingCtrl/|^Func/.*/(in|out)put(_control_node)?/_\d+$') THEN 'Identity'
        WHEN regexp_matches(name, '-Transpose\w+-LayoutOptimizer$') THEN 'Transpose'
        WHEN contains(name, 'ArithmeticOptimizer/AddOpsRewrite_') THEN 'AddN'
        WHEN ends_with(name, '/unary_ops_composition') THEN '_UnaryOpsComposition'
    END) AS op,
    nullif(output_shapes[0], []) AS output_shape,
    -- tfprof drops an edge's output slot. Slot 0 is safe if all outputs have one shape, or for a batch normalisation.
    len(list_distinct(map_values(output_shapes))) = 1 OR starts_with(op, 'FusedBatchNorm') AS has_one_shape,
    steps <> [] AS is_timed
FROM nodes JOIN _runs USING (run)
WHERE has_bare_nodes;

-- How often each node that was timed ran in each step.
CREATE VIEW _profile_uses AS
SELECT run, node_id, list({'step': step, 'executions': greatest(run_count, 1)}) AS uses
FROM execs
SEMI JOIN (FROM _runs WHERE has_bare_nodes) USING (run)
GROUP BY run, node_id;

-- For each node that ran, the timed node that tells how often, which is usually itself. But a ProfileProto shows all
-- ops of a fusion except the last as never run. So along a chain that starts at a matmul or convolution, a node ran as
-- often as the next one that was timed. Chains are followed for three links.
CREATE VIEW _timed_stand_ins AS
WITH links AS NOT MATERIALIZED (
    SELECT run, source_id, node_id FROM edges JOIN nodes USING (run, node_id) WHERE _op_role(true_op) = 'joins a fusion'
),
chains AS (
    SELECT head.run, [head.node_id, a.node_id, b.node_id, c.node_id] AS chain
    FROM _profile_nodes head
    JOIN links a ON a.run = head.run AND a.source_id = head.node_id
    LEFT JOIN links b ON b.run = head.run AND b.source_id = a.node_id
    LEFT JOIN links c ON c.run = head.run AND c.source_id = b.node_id
    WHERE _op_role(head.op) = 'starts a fusion'
),
timed_nodes AS (
    SELECT run, node_id, (len(uses), node_id) AS timed FROM _profile_uses
),
candidates AS (
    SELECT run, node_id, first_value(timed IGNORE NULLS) OVER (
        PARTITION BY run, chain ORDER BY place ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING
    ) AS timed
    FROM (SELECT run, chain, unnest(chain) AS node_id, unnest([1, 2, 3, 4]) AS place FROM chains)
    LEFT JOIN timed_nodes USING (run, node_id)
    UNION ALL
    FROM timed_nodes
)
SELECT run, node_id, max(timed)[2] AS timed_id FROM candidates WHERE timed IS NOT NULL GROUP BY run, node_id;

CREATE VIEW _profile_calls AS
WITH counted_nodes AS (
    FROM _profile_nodes
    LEFT JOIN _timed_stand_ins USING (run, node_id)
    WHERE timed_id IS NOT NULL OR NOT (is_timed OR contains(name, '/Initializer/'))
),
node_inputs AS (
    SELECT e.run, e.node_id, list(if(has_one_shape, output_shape, NULL) ORDER BY input_index) AS input_shapes
    FROM (FROM edges SEMI JOIN counted_nodes USING (run, node_id)) e
    JOIN _profile_nodes producer ON producer.run = e.run AND producer.node_id = e.source_id
    GROUP BY e.run, e.node_id
),
node_attributes AS (
    SELECT
        run, node_id,
        any_value(type) FILTER (name IN ('T', 'Tout')) AS dtype,
        any_value(s) FILTER (name = 'equation') AS equation,
        any_value(coalesce(list_i, [2 * least(i, 1 << 30) + 1])) FILTER (name IN ('ksize', 'depth_radius')) AS ksize,
        any_value(list_s) FILTER (name = 'fused_ops') AS fused_ops,
        any_value(b) FILTER (name = 'is_training') AS is_training,
        any_value(b) FILTER (name = '_XlaMustCompile') AS is_compiled,
        any_value(i) FILTER (name = 'N') AS data_inputs
    FROM attrs
    WHERE name IN ('T', 'Tout', 'equation', 'ksize', 'depth_radius', 'fused_ops', 'is_training', '_XlaMustCompile', 'N')
    GROUP BY run, node_id
)
SELECT
    run, node_id, name, op, dtype, output_shape, equation, ksize, fused_ops, is_compiled,
    coalesce(is_training, if(dtype IS NULL, NULL, true)) AS is_training,
    input_shapes[:coalesce(data_inputs, -1)] AS input_shapes,
    if(is_timed, NULL, false) AS is_call,
    if(op = 'Merge' AND NOT is_timed, 'call', NULL) AS gap,
    if(gap = 'call', 'a ProfileProto without steps does not tell how often loops and branches run', NULL) AS gap_reason,
    if(is_timed, ran.uses, [{'step': NULL, 'executions': 1}]) AS uses
FROM counted_nodes
LEFT JOIN node_inputs USING (run, node_id)
LEFT JOIN node_attributes USING (run, node_id)
LEFT JOIN (SELECT run, node_id AS timed_id, uses FROM _profile_uses) ran USING (run, timed_id);
