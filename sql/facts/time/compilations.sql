-- What tracing and compiling cost, and which steps they held up.

-- Summarized: compilations
CREATE VIEW compilations AS
SELECT
    run, run_id, step, program,
    sum(duration_picos) / 1e6 AS micros,
    if(bool_or(phase = 'compiling'), 'compilation', 'tracing') AS kind,
    sum(duration_picos) FILTER (phase = 'tracing') / 1e6 AS tracing_micros,
    sum(duration_picos) FILTER (phase = 'lowering') / 1e6 AS lowering_micros,
    sum(duration_picos) FILTER (phase = 'compiling') / 1e6 AS compiling_micros,
    origin_nanos / 1e3 + min(start_picos) / 1e6 AS start_micros,
    event_id
FROM runs
JOIN _compile_phases USING (run)
GROUP BY run, run_id, origin_nanos, event_id, step, program;

COMMENT ON VIEW compilations IS 'Each time that a function was traced or compiled: one row per run and call in which that happened.';
COMMENT ON COLUMN compilations.step IS 'The step that made the call; NULL if none.';
COMMENT ON COLUMN compilations.program IS 'The program or function, such as `jit_train_step`; NULL if the capture does not say.';
COMMENT ON COLUMN compilations.micros IS 'The time of all its phases, in microseconds.';
COMMENT ON COLUMN compilations.kind IS '`compilation` if a compiler ran, else `tracing`.';
COMMENT ON COLUMN compilations.tracing_micros IS 'The time spent running its Python code to record the ops, in microseconds; NULL if none was seen.';
COMMENT ON COLUMN compilations.lowering_micros IS 'The time spent turning those into XLA''s input or an optimised graph, likewise.';
COMMENT ON COLUMN compilations.compiling_micros IS 'The time in the compiler, likewise.';
COMMENT ON COLUMN compilations.start_micros IS 'When it began, in microseconds on the capture''s clock.';
COMMENT ON COLUMN compilations.event_id IS 'The call, as in `events`; outside a call, the compiler''s own event.';
