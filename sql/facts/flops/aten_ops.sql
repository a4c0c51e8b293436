-- Which formula counts which of PyTorch's ops. `chrome_json/pytorch/calls.py` reads the first two patterns too.

-- The matrix products, convolutions, attention ops and recurrent layers. Of those that nest, the outermost one counts.
CREATE MACRO _aten_multiplies(op) AS regexp_full_match(op,
    'aten::((add|b|b?addb|_int_|_scaled_)?mm_?|_scaled_mm_v2|_addmm_activation|(add)?mv_?|v?dot'
    || '|_?convolution(_backward)?(_overrideable)?|(cudnn|miopen|mkldnn|_nnpack_spatial|_mps)_\w*convolution\w*'
    || '|(_?slow|thnn)_conv\w*|_?conv_depthwise\w*'
    || '|_scaled_dot_product_(flash|efficient|cudnn|fused)_attention\w*|_(flash|efficient|cudnn)_attention_\w+'
    || '|mkldnn_rnn_layer(_backward)?|(_cudnn|miopen)_rnn(_backward)?)'
);

-- Ops that only hold, move, choose, make or describe data.
CREATE MACRO _aten_only_moves_data(op) AS regexp_full_match(op,
    'detach_?|aten::_?_?((new_)?(empty|zeros|ones|full)\w*|(foreach_)?(zero|fill|copy)|resize(_as)?|set|arange|eye'
    || '|as_strided|(unsafe_)?view\w*|reshape\w*|t|transpose|permute|numpy_T|m?[TH]|movedim|swapaxes|(un)?flatten'
    || '|(un)?squeeze|expand(_as)?|broadcast_\w+|(select|slice|unfold|index_select|gather)(_backward)?|narrow|unbind'
    || '|(unsafe_)?(split\w*|chunk)|diagonal|alias|detach|clone|contiguous|to|to_copy|type_as|copy_from\w*|pin_memory'
    || '|is_\w+|has_\w+|item|local_scalar_dense|result_type|lift_fresh|scalar_tensor|resolve_(conj|neg)|conj|size|stride'
    || '|record_stream|cat|stack|repeat|flip|roll|tri[lu]|pad|constant_pad_nd|index|embedding|one_hot|where|masked_fill'
    || '|nonzero|rand\w*|normal|uniform|bernoulli|\w+_available|cudnn_is_acceptable|(logical|bitwise)_\w+|all|any'
    || '|dropout|to_mkldnn|to_dense|im2col|assert\w*)_?'
);

-- Whether the name of an op without a formula suggests a matrix product. Inductor names a kernel after all the ops
-- that it took any part of, such as a convolution's bias. Only its reductions can stand in for a small product.
CREATE MACRO _aten_may_multiply(op) AS
CASE
    WHEN regexp_matches(op, '^triton_(red|per)_') THEN regexp_matches(op, '_b?mm_')
    WHEN regexp_matches(op, '^triton_(poi|for|spl)_|^aten::_thnn_fused_') THEN false
    ELSE regexp_matches(replace(op, 'fbgemm_gpu', ''), '(?i)mm(_|$)|matmul|linear$|linear_|conv[^e]|attn|attention|rnn|lstm')
END;

-- The other ops that have a formula. `factor` is the operations per element, as for TensorFlow's ops of the same kind.
CREATE MACRO _aten_factor(op, arguments) AS
CASE
    WHEN regexp_full_match(op,
        'aten::(_foreach_)?(add|r?sub|mul|div|pow|neg|abs|sign|sqrt|reciprocal|exp|expm1|log|log1p|sin|cos|tanh|erf'
        || '|sigmoid|relu|clamp_m(in|ax)|threshold(_backward)?|elu|softplus|m(ax|in)imum|eq|ne|[lg][te]|floor|ceil|round'
        || '|sum|mean|a?m(ax|in)|argm(ax|in)|cumsum|native_dropout(_backward)?)_?'
    ) THEN 1
    WHEN regexp_full_match(op,
        'aten::(_foreach_)?(rsqrt|silu|clamp|hardtanh|leaky_relu(_backward)?|(linalg_vector_)?norm)_?'
    ) THEN 2
    WHEN regexp_full_match(op, 'aten::(_foreach_)?(addc(mul|div)|lerp|(tanh|sigmoid)_backward)_?') THEN 3
    WHEN regexp_full_match(op, 'aten::(gelu_?|_(log_)?softmax)') THEN 5
    WHEN regexp_full_match(op, 'aten::native_(layer|group)_norm') THEN 8
    -- Training adds the batch's mean and variance, or their gradients.
    WHEN regexp_full_match(op, 'aten::(native|cudnn|miopen)_batch_norm') THEN 2 + 4 * (arguments[6] = 'True')::INT
    WHEN regexp_full_match(op, 'aten::(native|cudnn|miopen)_batch_norm_backward') THEN 5 + 4 * ('False' NOT IN coalesce(arguments, []))::INT
    WHEN regexp_full_match(op, 'aten::_fused_adamw?_') THEN 12
END;
