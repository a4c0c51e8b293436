-- What goes into tfprof's pprof file, for one run.

-- One row per shown frame. Its file and line come from the trace of the first node that has the frame.
CREATE MACRO _tfprof_frames(chosen, o) AS TABLE
SELECT
    shown.position,
    shown.parent_position,
    frame.file,
    frame.lineno,
    frame.function || if(ends_with(shown.name, ' (gradient)'), ' (gradient)', '') AS function,
    frame.func_start_line
FROM _tfprof_tree('code', chosen, o) shown
JOIN trees t ON t.run = shown.run AND t.tree = 'code' AND t.position = shown.vertex.pre
LEFT JOIN traces frame ON frame.run = t.run AND frame.node_id = t.frame_node_id AND frame.position = t.depth - 1;

-- One row per accounted node, placed at the deepest frame shown. As in tfprof, only nodes of leaf frames count.
-- In formats that tfprof cannot read, those of inner frames count too, such as the matmul of a line `f(x) @ w`.
CREATE MACRO _tfprof_samples(chosen, o) AS TABLE
WITH shown AS (
    SELECT position, vertex.pre AS pre, vertex.span AS span, vertex.size = 1 AS is_leaf
    FROM _tfprof_tree('code', chosen, o)
    WHERE position > 0
),
sampled_nodes AS (
    SELECT n.*
    FROM _tfprof_nodes(chosen, o) n
    JOIN trees t ON t.run = n.run AND t.tree = 'code' AND t.position = n.code_position
    WHERE n.weight > 0 AND (t.descendants = 0 OR n.op_name IS NOT NULL)
)
SELECT frame.position, n.*
FROM sampled_nodes n
ASOF JOIN shown frame ON n.code_position >= frame.pre
WHERE n.code_position <= frame.pre + if(is_leaf, frame.span, if(n.op_name IS NULL, -1, 0));
