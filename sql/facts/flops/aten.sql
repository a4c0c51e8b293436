-- The FLOPs of PyTorch's ops, from the shapes of their arguments. Matrix products, convolutions and attention are
-- counted as PyTorch's FlopCounterMode counts them.

-- One of a convolution's lists of arguments, such as `[2, 1]`, at an axis. A single number holds for every axis.
CREATE MACRO _aten_setting(text, axis) AS coalesce(try_cast(text AS BIGINT[])[axis], try_cast(text AS BIGINT[])[1]);

-- The elements of a convolution's result. `x` is [batch, channels, ...] and `w` is [outputs, channels per group, ...].
CREATE MACRO _aten_convolved(x, w, stride, padding, dilation) AS
x[1]::DOUBLE * w[1] * list_product([
    if(size IS NULL, 'nan', size) FOR size IN [
        floor((x[axis + 2] + 2.0 * _aten_setting(padding, axis) - _aten_setting(dilation, axis) * (w[axis + 2] - 1.0) - 1)
            / _aten_setting(stride, axis))::DOUBLE + 1
        FOR axis IN range(1, len(w) - 1)
    ]
]);

-- One row per call, in the columns of `_call_verdicts`.
CREATE VIEW _aten_verdicts AS
WITH calls AS (
    SELECT
        run, node_id, op, uses, is_call, gap_reason, arguments, inner_words, input_shapes, output_shape,
        _number_type(dtype) AS number_type,
        [_elements(shape) FOR shape IN input_shapes] AS sizes,
        _aten_formula(op) AS formula,
        -- The library fbgemm has `mm_` in the names of all its ops, whatever they do.
        coalesce(_aten_role(replace(op, 'fbgemm_gpu', '')), '') AS role,
        contains(op, 'backward') AS is_backward,
        -- A bias, or the gradient of the result, comes before the operands that are multiplied.
        1 + (regexp_matches(op, '::_?b?add') OR contains(op, 'attention') AND is_backward)::INT AS first,
        -- Before PyTorch 1.11, each library had an op for the gradients, which took the input first.
        NOT starts_with(op, 'aten::convolution') AS is_input_first
    FROM _torch_calls
),
operands AS (
    SELECT
        *,
        coalesce(arguments[7 + is_backward::INT] = 'True', 'transpose' IN inner_words OR contains(op, 'transpose')) AS is_transposed,
        CASE formula
            WHEN 'matmul' THEN _elements(a[if(contains(op, '::addbmm'), 2, 1):-2]) * if(len(b) > 1, b[-1], 1)
            WHEN 'convolution' THEN coalesce(
                nullif(_aten_convolved(a, b, arguments[4], arguments[5], arguments[6]), 'nan'), _elements(output_shape)
            )
            WHEN 'attention' THEN _elements(a[:-2]) * c[-1]
        END AS results,
        -- Sequences of several lengths come end to end in one tensor, with a vector of where each begins.
        CASE WHEN formula = 'attention' THEN len(a) = 3
            OR starts_with(op, 'aten::_efficient') AND len(input_shapes[5 + 2 * is_backward::INT]) = 1
        END AS is_packed,
        coalesce(
            len(regexp_extract_all(regexp_extract(arguments[-1], '\w+, \w+,'), 'True')),
            nullif(len([word FOR word IN inner_words IF word LIKE 'backward%']), 0)
        ) AS gradients
    FROM (SELECT *, input_shapes[first] AS a, input_shapes[first + 1] AS b, input_shapes[first + 2] AS c FROM calls)
),
products AS (
    SELECT *, 2 * CASE formula
        -- A nested tensor is recorded without a shape. An element of a 4-bit tensor holds two numbers.
        WHEN 'matmul' THEN if(len(a) * len(b) > 0, sizes[first], NULL) * if(len(b) > 1, b[-1], 1)
            * if(starts_with(number_type, 'f4'), 2, 1)
        WHEN 'convolution' THEN if(is_transposed, sizes[1], results) * _elements(b[2:])
        -- Each gradient costs what the convolution did, with groups too, where FlopCounterMode counts too much.
        WHEN 'gradients' THEN gradients * sizes[1 + (is_transposed <> is_input_first)::INT] * _elements(c[2:])
        -- The keys are [batch, heads, length, size], but `_flash_attention` and `_efficient_attention` swap the middle two.
        -- The backward pass multiplies the queries and keys again, and then has four products of its own.
        WHEN 'attention' THEN if(len(b) = 4 AND is_packed IS NOT true, _elements(a[:-2]), NULL)
            * b[2 + regexp_matches(op, 'scaled_dot|cudnn')::INT]
            * if(is_backward, 3.0 * a[-1] + 2.0 * c[-1], 1.0 * a[-1] + c[-1])
        WHEN 'recurrent' THEN (1 + is_backward::INT) * _elements(a[:-2]) * (sizes[2] + sizes[3])
    END AS multiplied,
    _aten_factor(op, arguments) AS factor,
    formula IS NULL AND gap_reason IS NULL AND (is_call OR role = 'moves data') AS is_free,
    formula IS NOT NULL OR gap_reason IS NOT NULL OR role = 'may multiply' AS is_heavy
    FROM operands
),
totals AS (
    SELECT *, CASE
        WHEN is_free THEN 0
        WHEN gap_reason IS NOT NULL THEN NULL
        WHEN NOT regexp_matches(number_type, '^(b?f|c)') THEN 0
        WHEN formula = 'matmul' THEN multiplied + (first - 1) * results
        WHEN formula = 'convolution' AND c <> [] AND NOT is_transposed THEN multiplied + results
        WHEN formula IS NOT NULL THEN multiplied
        ELSE factor * coalesce(if(contains(op, 'norm'), NULL, _broadcast_elements(a, b)), sizes[1])
    END AS float_ops
    FROM products
)
SELECT
    run, node_id, op, uses, name, number_type, float_ops,
    is_heavy AND NOT is_free AS is_heavy,
    CASE WHEN is_free OR float_ops = 0 OR NOT is_heavy THEN 0 WHEN float_ops > 0 THEN multiplied END AS matmul_float_ops,
    -- Each tensor is read once and the result is written once. A gradient is as large as what it is the gradient of.
    CASE WHEN float_ops > 0 AND NOT starts_with(number_type, 'f4') THEN _type_bytes(number_type) * (
        list_sum([_elements(shape) FOR shape IN input_shapes IF shape <> []])
        + CASE
            WHEN formula = 'gradients' THEN (sizes[2 - is_input_first::INT] + sizes[3]) * gradients / 2
            WHEN formula = 'attention' AND is_backward THEN sizes[2] + sizes[3] + sizes[4]
            WHEN formula IS NOT NULL THEN if(formula = 'convolution' AND is_transposed, NULL, results)
            WHEN regexp_matches(op, '(sum|mean|max|min|norm)$') AND factor < 8 AND NOT regexp_matches(op, 'clamp|soft|cum') THEN 0
            ELSE float_ops / factor
        END
    ) END AS bytes_accessed,
    CASE
        WHEN is_free THEN if(is_call, 'counted in its body', 'no arithmetic')
        WHEN float_ops = 0 AND NOT regexp_matches(number_type, '^(b?f|c)') THEN 'integer op'
        WHEN float_ops IS NOT NULL THEN 'run-time shapes'
    END AS origin,
    CASE
        WHEN float_ops IS NOT NULL THEN NULL
        WHEN gap_reason IS NOT NULL THEN gap_reason
        WHEN factor IS NULL AND coalesce(formula, 'other product') = 'other product' THEN 'no formula for its op type'
        WHEN input_shapes IS NULL THEN 'its shapes are not recorded; record with record_shapes=True'
        WHEN formula IN ('convolution', 'gradients') AND arguments IS NULL THEN 'this PyTorch does not record its settings'
        WHEN is_packed THEN 'the lengths of its sequences are not recorded'
        ELSE 'a shape is not known'
    END AS reason
FROM totals
LEFT JOIN (SELECT run, node_id, name FROM nodes) USING (run, node_id);
