-- What compiled programs plan to hold in the memory of one device.

-- Summarized: program_memory
CREATE VIEW program_memory AS
WITH alive AS (
    SELECT run, program, program_id, sum(bytes) AS bytes FROM planned_buffers WHERE kind = 'temp' GROUP BY ALL
)
SELECT
    p.run, run_id, p.program, p.program_id, argument_bytes, output_bytes, temp_bytes,
    try_cast(argument_bytes::HUGEINT + output_bytes - alias_bytes + temp_bytes AS BIGINT) AS total_bytes,
    alias_bytes,
    (temp_bytes - least(coalesce(alive.bytes, 0), temp_bytes))::BIGINT AS unused_temp_bytes,
    constant_bytes, host_bytes, has_run
FROM programs p
LEFT JOIN alive
    ON alive.run = p.run AND (alive.program, alive.program_id) IS NOT DISTINCT FROM (p.program, p.program_id);

COMMENT ON VIEW program_memory IS 'The memory that XLA planned on each device: one row per run and program, also one that did not run. The bytes are NULL if the capture has no plan.';
COMMENT ON COLUMN program_memory.program IS 'The program, such as `jit_train_step`.';
COMMENT ON COLUMN program_memory.program_id IS 'XLA''s number for it.';
COMMENT ON COLUMN program_memory.argument_bytes IS 'The size of its arguments.';
COMMENT ON COLUMN program_memory.output_bytes IS 'The size of its outputs.';
COMMENT ON COLUMN program_memory.temp_bytes IS 'The size of the space that it reserves for temporary values.';
COMMENT ON COLUMN program_memory.total_bytes IS 'What it needs to run: the sum of those three, less `alias_bytes`.';
COMMENT ON COLUMN program_memory.alias_bytes IS 'The size of the outputs that reuse the memory of a donated argument.';
COMMENT ON COLUMN program_memory.unused_temp_bytes IS 'The part of `temp_bytes` that no buffer holds even at the peak: alignment and gaps.';
COMMENT ON COLUMN program_memory.constant_bytes IS 'The size of its constants, which are not in the total.';
COMMENT ON COLUMN program_memory.host_bytes IS 'The size of what it offloads to the host''s memory, which is not in the total.';
COMMENT ON COLUMN program_memory.has_run IS 'Whether it ran during the capture.';

-- XLA escapes the quotes in an argument's name. TensorFlow gives all arguments one name, which says nothing.
-- Summarized: program_buffers
CREATE VIEW program_buffers AS
SELECT
    run, b.run_id, b.program, b.program_id,
    coalesce(nullif(regexp_replace(i.op_name, '\\([''"])', '\1', 'g'), 'XLA_Args'), i.name) AS name,
    kind, bytes,
    bytes / nullif(sum(bytes) OVER (PARTITION BY run, b.program, b.program_id), 0) AS share,
    b.element_type, b.shape, i.name AS instruction, node_id, n.name AS node, file, lineno, function
FROM planned_buffers b
JOIN instructions i USING (run, instruction_id)
LEFT JOIN nodes n USING (run, node_id)
LEFT JOIN _user_lines USING (run, node_id);

COMMENT ON VIEW program_buffers IS 'Who holds a program''s memory at its planned peak: one row per run, program and buffer that is alive then.';
COMMENT ON COLUMN program_buffers.program IS 'The program, such as `jit_train_step`.';
COMMENT ON COLUMN program_buffers.program_id IS 'XLA''s number for it.';
COMMENT ON COLUMN program_buffers.name IS 'An argument''s own name, such as `params[''dense'']`, or the name of the op that made the buffer; else its instruction''s.';
COMMENT ON COLUMN program_buffers.kind IS '`argument`, `output` or `temp`. A donated argument is an `argument` only.';
COMMENT ON COLUMN program_buffers.bytes IS 'Its size on one device.';
COMMENT ON COLUMN program_buffers.share IS 'Its part of what the program''s buffers hold at the peak, from 0 to 1.';
COMMENT ON COLUMN program_buffers.element_type IS 'The type of its elements, such as `f32`.';
COMMENT ON COLUMN program_buffers.shape IS 'Its shape; NULL for a tuple''s table of pointers.';
COMMENT ON COLUMN program_buffers.instruction IS 'The name of the instruction that makes it.';
COMMENT ON COLUMN program_buffers.node_id IS 'The node that made it; NULL for an argument, and in a program that did not run.';
COMMENT ON COLUMN program_buffers.node IS 'That node''s name.';
COMMENT ON COLUMN program_buffers.file IS 'The file of the user''s code that made that node.';
COMMENT ON COLUMN program_buffers.lineno IS 'The line in that file.';
COMMENT ON COLUMN program_buffers.function IS 'The function that the line is in.';
