-- What each compiled instruction costs.

CREATE VIEW instruction_stats AS
WITH totals AS (
    SELECT
        run, instruction_id,
        try_cast(sum(executions) AS BIGINT) AS executions,
        sum(picos) / 1e6 AS total_micros,
        sum(self_picos) / 1e6 AS self_micros,
        try_cast(if(count(s.float_ops) = count(*), sum(s.float_ops), NULL) AS BIGINT) AS float_ops,
        try_cast(if(count(s.matmul_float_ops) = count(*), sum(s.matmul_float_ops), NULL) AS BIGINT) AS matmul_float_ops,
        try_cast(sum(s.bytes_accessed) AS BIGINT) AS bytes_accessed,
        min(origin) AS origin,
        min(reason) AS reason
    FROM _instruction_steps s
    GROUP BY run, instruction_id
)
SELECT
    run, i.run_id, program, program_id, i.name, opcode, executions, total_micros, self_micros,
    t.float_ops, matmul_float_ops, t.bytes_accessed, origin,
    coalesce(reason, if(t.float_ops IS NULL, 'it overflows 64 bits', NULL)) AS reason,
    target, element_type, i.shape, instruction_id, node_id, n.name AS node, true_op AS op, file, lineno
FROM totals t
JOIN instructions i USING (run, instruction_id)
LEFT JOIN nodes n USING (run, node_id)
LEFT JOIN _user_lines USING (run, node_id);

COMMENT ON VIEW instruction_stats IS 'What compiled instructions cost over the whole capture, on all devices: one row per run and instruction that was timed.';
COMMENT ON COLUMN instruction_stats.program IS 'Its program, such as `jit_train_step`.';
COMMENT ON COLUMN instruction_stats.program_id IS 'XLA''s number for the program.';
COMMENT ON COLUMN instruction_stats.name IS 'Its name in the program, such as `fusion.12`.';
COMMENT ON COLUMN instruction_stats.opcode IS 'What it does, such as `dot`, `fusion` or `custom-call`.';
COMMENT ON COLUMN instruction_stats.executions IS 'How often it ran, however many kernels each execution launched.';
COMMENT ON COLUMN instruction_stats.total_micros IS 'The time of those executions, without launches, in microseconds.';
COMMENT ON COLUMN instruction_stats.self_micros IS 'That time without the instructions timed inside it, such as a loop''s body, in microseconds.';
COMMENT ON COLUMN instruction_stats.float_ops IS 'The FLOPs of those executions; 0 for a loop or call whose body has rows of its own; NULL if unknown.';
COMMENT ON COLUMN instruction_stats.matmul_float_ops IS 'The part of them in matrix products, convolutions and attention.';
COMMENT ON COLUMN instruction_stats.bytes_accessed IS 'The bytes that those executions read and wrote, each operand once.';
COMMENT ON COLUMN instruction_stats.origin IS 'Where the FLOPs are from: `compiled program`, `stated by XLA` or `counted in its body`.';
COMMENT ON COLUMN instruction_stats.reason IS 'Why there are no FLOPs; NULL if there are.';
COMMENT ON COLUMN instruction_stats.target IS 'For a custom call, the library function.';
COMMENT ON COLUMN instruction_stats.element_type IS 'The type of its result''s elements.';
COMMENT ON COLUMN instruction_stats.shape IS 'The shape of its result, or of the first array of a tuple.';
COMMENT ON COLUMN instruction_stats.instruction_id IS 'The instruction, as in `instructions`.';
COMMENT ON COLUMN instruction_stats.node_id IS 'The node that it is charged to.';
COMMENT ON COLUMN instruction_stats.node IS 'That node''s name.';
COMMENT ON COLUMN instruction_stats.op IS 'That node''s op type.';
COMMENT ON COLUMN instruction_stats.file IS 'The file of the user''s code that made it.';
COMMENT ON COLUMN instruction_stats.lineno IS 'The line in that file.';
