-- The FLOPs and parameters of each signature.
SELECT
    signature, is_default, float_ops, matmul_float_ops, parameters, parameter_bytes, non_trainable_parameters,
    array_to_string([input.key || ' ' || input.value::VARCHAR FOR input IN map_entries(input_shapes)], '; ') AS inputs,
    uncounted_ops, reason
FROM model_stats
WHERE run = $run
ORDER BY is_default DESC, signature;
