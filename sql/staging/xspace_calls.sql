-- What an XSpace's ops computed outside compiled programs, in the columns of `_calls`.

-- The events of compiled instructions are counted in programs/flops.sql, but those of release 1.0.0 have only the
-- figures that XLA states for a TPU. A loop's figure repeats its body's, so only innermost ones count.
-- Some versions of TensorFlow state each op's inputs, as in `(half[4,384];;int32[])`, where a resource has no entry.
CREATE VIEW _xspace_calls AS
WITH stated_figures AS (
    SELECT run, plane_index, metadata_id, max(coalesce(int64_value::DOUBLE, uint64_value)) AS of_kind
    FROM xspace_stats
    WHERE name = 'flops' AND metadata_id IS NOT NULL
    GROUP BY ALL
),
stated_operands AS (
    SELECT
        run, event_id,
        any_value(str_value) FILTER (name = 'shape') AS operands,
        trim(any_value(str_value) FILTER (name = 'equation'), '()') AS equation
    FROM xspace_stats
    WHERE name IN ('shape', 'equation') AND event_id IS NOT NULL
    GROUP BY run, event_id
),
ops_and_kernels AS (
    SELECT
        run, step, node_id, category,
        if(category = 'op', operands, NULL) AS operands,
        equation,
        if(self_picos < coalesce(device_duration_picos, duration_picos), 0, 1)
            * coalesce(stated_float_ops, of_kind) AS stated,
        sum(coalesce(num_occurrences, 1))::BIGINT AS executions
    FROM events
    LEFT JOIN stated_figures USING (run, plane_index, metadata_id)
    LEFT JOIN stated_operands USING (run, event_id)
    WHERE plane_index IS NOT NULL AND NOT is_derived AND category IN ('op', 'kernel') AND step IS NOT NULL
        AND instruction_id IS NULL
    GROUP BY ALL
),
-- An op and its kernels are the same work, so one is kept: events with a stated figure, else the op, else its kernels.
ranked_events AS (
    SELECT *, CASE WHEN stated IS NOT NULL THEN 0 WHEN category = 'op' THEN 1 ELSE 2 END AS preference FROM ops_and_kernels
),
-- Only the nodes that have more than one of those need their steps compared, which on a CPU is none.
preferred_events AS (
    SELECT run, step, node_id, preference
    FROM ranked_events
    JOIN (SELECT run, node_id, max(preference) AS last FROM ranked_events GROUP BY ALL) USING (run, node_id)
    WHERE preference < last
),
counted_events AS (
    FROM ranked_events e
    ANTI JOIN preferred_events p
        ON p.run = e.run AND p.step = e.step AND p.node_id = e.node_id AND p.preference < e.preference
),
distinct_calls AS (
    SELECT run, node_id, operands, equation, stated, list({'step': step, 'executions': executions}) AS uses
    FROM counted_events
    GROUP BY ALL
)
SELECT
    run, node_id, name, true_op AS op, equation, stated AS stated_float_ops, uses,
    true AS has_run_time_shapes,
    upper(coalesce(
        nullif(regexp_extract(operands, '[(;](b?float\w*|half|double|complex\d+)(_ref)?\[', 1), ''),
        nullif(regexp_extract(operands, '(\w+)\[', 1), '')
    )) AS dtype,
    [
        if(contains(operand, '?') OR NOT contains(operand, '['), NULL,
            try_cast(regexp_extract(operand, '\[.*\]') AS BIGINT[]))
        FOR operand IN string_split(operands, ';')
    ] AS input_shapes
FROM distinct_calls
LEFT JOIN nodes USING (run, node_id)
-- Where the programs were recorded, the op that runs one hides nothing: its instructions are counted.
WHERE (regexp_full_match(true_op, '_?Xla(Run|Launch)(V2)?|TPUExecute.*') AND run IN (SELECT run FROM programs WHERE has_run))
    IS NOT true;
