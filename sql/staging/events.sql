-- The events that count, in the same terms for every kind of run.

-- Release 1.0.0 stored no activities. For its XSpace runs, names and threads tell the most important ones.
CREATE MACRO _activity_by_name(name, lane, category) AS CASE
    WHEN name LIKE 'IteratorGetNext%Op::DoCompute' THEN 'input'
    WHEN starts_with(lane, 'tf_data_') AND NOT starts_with(lane, 'tf_data_iterator_get_next') THEN 'background'
    WHEN starts_with(name, 'Iterator::') THEN 'none'
    WHEN category = 'kernel' AND regexp_matches(name, '^__amd_rocclr_(copy|fill)|^%?copy-(start|done)') THEN 'copy'
    WHEN category = 'other' AND regexp_matches(name,
        '^(backend_compile|lower_sharding|trace_to_jaxpr|tf.function-graph_building)|Compiler::RunBackend'
    ) THEN 'compile'
END;

-- Events that repeat the time of others are left out. A step's marker stays, with the category `step`.
CREATE VIEW _events AS
SELECT
    run, step, event_id, parent_id, node_id, name, label, device, lane, side, category, start_picos, duration_picos,
    -- An op on a CPU may hand its work to other threads. It then lasts longer than its own thread recorded.
    start_picos + coalesce(if(side = 'host', device_duration_picos, NULL), duration_picos) AS end_picos,
    -- A TPU times its ops by a clock of its own, which totals prefer.
    coalesce(device_duration_picos, duration_picos) AS picos,
    coalesce(self_picos, device_duration_picos, duration_picos) AS self_picos,
    coalesce(num_occurrences, 1) AS occurrences,
    -- An XSpace names a TPU's event by the whole text of its instruction, and has the short name as the label.
    if(plane_index IS NULL, name, coalesce(label, name)) AS short_name,
    coalesce(activity, if(plane_index IS NULL, NULL, _activity_by_name(name, lane, category)), CASE category
        WHEN 'op' THEN 'compute' WHEN 'kernel' THEN 'compute' WHEN 'copy' THEN 'copy' WHEN 'transfer' THEN 'communication'
        ELSE 'none'
    END) AS activity,
    cause_id,
    -- Whether the event lasts until the results of a program are ready, so that the program's step cannot end before it.
    coalesce(cause_id IS NOT NULL AND name = 'ThunkExecutor::Execute (wait for completion)', false) AS is_completion,
    -- Whether the event is an op that Python ran by itself in TensorFlow, with no function around it.
    name = 'EagerExecute' AS is_eager_call,
    instruction_id, executions, stated_float_ops, collective, collective_picos, bytes
FROM events
-- A SparseCore's time is also that of the op that it works for. Release 1.0.0 did not mark it as derived.
WHERE (NOT is_derived OR category = 'step') AND NOT contains(device, ' SparseCore');
