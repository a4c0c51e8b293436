-- What each kind of run can tell.

CREATE VIEW _runs AS
SELECT
    *,
    -- TensorFlow's executor lists every device that it used. A tracer may have been told to leave the accelerators out.
    kind IN ('profile', 'run_metadata', 'event_file', 'timeline') AS is_from_executor,
    -- These kinds store no `op_calls`, so what an op computed must be pieced together from its node and its neighbours.
    kind IN ('profile', 'timeline', 'op_log') AS has_bare_nodes
FROM runs;
