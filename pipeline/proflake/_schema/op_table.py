"""What each op and kernel is, told by its name. The importers and the SQL both read this one table.

To support a new name, add a line. Each column is looked up by itself: its value comes from the first entry that matches
the whole name and sets that column. The importers store what they find here, so raise their revisions when it changes.
The patterns are in the syntax that RE2 and Python's `re` share.
"""

from itertools import groupby
from typing import NamedTuple


class Entry(NamedTuple):
    pattern: str
    product: str = ""
    """For a product of matrices, its kind: `matmul`, `convolution`, `attention` or `recurrent`."""
    formula: str = ""
    """Which case of flops/aten.sql or programs/formulas.sql counts a product's FLOPs."""
    collective: str = ""
    """The kind of collective that it does. For `unknown`, the importer looks for the kind in `collective_words`."""
    activity: str = ""
    """What its time counts as, if it does not compute: a value of `events.activity`."""
    role: str = ""
    """Another trait, which the comment above the entry explains."""


_XLA_COLLECTIVES = (
    *("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "ragged-all-to-all", "send", "recv"),
    *("collective-permute", "collective-broadcast", "collective-reduce"),
)

# fmt: off
TABLE = {
    # The types of TensorFlow's and JAX's ops.
    "op": [
        Entry(r".*(MatMul|Einsum|XlaDot|dot_general).*|ragged_dot", "matmul"),
        Entry(r".*(Conv(\d|V\d|olution)|XlaConv|conv_general_dilated).*|.*Conv", "convolution"),
        Entry(r".*Attention.*", "attention"),
        Entry(r"IteratorGetNext\w*|QueueDequeue\w*|\w*Unstage\w*|InfeedDequeue\w*|infeed", activity="input"),
        Entry(r"_(Host)?(Send|Recv)|(Collective|Nccl|Horovod)\w*([Rr]educe|[Gg]ather|cast)\w*",
              activity="communication"),
        # No capture says what TensorFlow fused, so one rule guesses it: a matmul or convolution, and the element-wise
        # ops that follow it, run as one op under the name of the last of them.
        Entry(r"(Batch)?MatMul(V\d)?|Conv[23]D|DepthwiseConv2dNative", role="starts a fusion"),
        Entry(r"BiasAdd|FusedBatchNorm(V\d)?|Add(V2|N)?|Mul|RealDiv|Pow|Maximum|(Leaky)?Relu6?|Elu|Selu|Softplus"
              r"|Sigmoid|Tanh|Erfc?|Square|Neg|Exp|Log", role="joins a fusion"),
    ],
    # PyTorch's ops and annotations.
    "aten": [
        Entry(r"aten::((add|b|b?addb|_int_|_scaled_)?mm_?|_scaled_mm_v2|_addmm_activation|(add)?mv_?|v?dot)",
              "matmul", "matmul"),
        Entry(r"aten::_?convolution(_overrideable)?", "convolution", "convolution"),
        Entry(r"aten::(_?|(cudnn|miopen|mkldnn|_nnpack_spatial|_mps)_(\w+_)?)convolution(_transpose)?_backward"
              r"(_overrideable)?", "convolution", "gradients"),
        Entry(r"aten::((cudnn|miopen|mkldnn|_nnpack_spatial|_mps)_\w*convolution|(_?slow|thnn)_conv"
              r"|_?conv_depthwise)\w*", "convolution", "other product"),
        Entry(r"aten::_(scaled_dot_product_(flash|efficient|cudnn|fused)_attention\w*"
              r"|(flash|efficient|cudnn)_attention_\w+)", "attention", "attention"),
        Entry(r"aten::mkldnn_rnn_layer(_backward)?", "recurrent", "recurrent"),
        Entry(r"aten::(_cudnn|miopen)_rnn(_backward)?", "recurrent", "other product"),
        Entry(r"(gloo|mpi|ucc):.*", collective="unknown"),
        Entry(r"enumerate\(Data.*", activity="input"),
        # DTensor and compiled code wait for a collective in this op. The collective's own event has the time.
        Entry(r"_?c10d_functional::wait_tensor", activity="none"),
        # These ops only hold, move, choose, make or describe data.
        Entry(r"detach_?|aten::_?_?((new_)?(empty|zeros|ones|full)\w*|(foreach_)?(zero|fill|copy)|resize(_as)?|set"
              r"|arange|eye|as_strided|(unsafe_)?view\w*|reshape\w*|t|transpose|permute|numpy_T|m?[TH]|movedim|swapaxes"
              r"|(un)?flatten|(un)?squeeze|expand(_as)?|broadcast_\w+|narrow|unbind|(unsafe_)?(split\w*|chunk)|diagonal"
              r"|(select|slice|unfold|index_select|gather)(_backward)?|alias|detach|clone|contiguous|to|to_copy|type_as"
              r"|copy_from\w*|pin_memory|is_\w+|has_\w+|item|local_scalar_dense|result_type|lift_fresh|scalar_tensor"
              r"|resolve_(conj|neg)|conj|size|stride|record_stream|cat|stack|repeat|flip|roll|tri[lu]|pad|index|where"
              r"|constant_pad_nd|embedding|one_hot|masked_fill|nonzero|rand\w*|normal|uniform|bernoulli|\w+_available"
              r"|cudnn_is_acceptable|(logical|bitwise)_\w+|all|any|dropout|to_mkldnn|to_dense|im2col|assert\w*)_?",
              role="moves data"),
        # A name may suggest a product that has no formula. Inductor names a kernel after all the ops that it took any
        # part of, such as a convolution's bias, and only its reductions can stand in for a small product.
        Entry(r"triton_(red|per)(_.*)?_b?mm_.*", role="may multiply"),
        Entry(r"triton_(poi|red|per|for|spl)_.*|aten::_thnn_fused_.*", role="fused"),
        Entry(r"(?i:.*((mm|linear)(_|$)|matmul|conv[^e]|attn|attention|rnn|lstm).*)", role="may multiply"),
    ],
    # XLA's instructions: the target of a library call, or else the opcode.
    "instruction": [
        Entry(r"(scaled-)?dot|__cublas\$(gemm|lt\$matmul.*)|__cudnn\$blockScaledDot|__onednn\$matmul",
              "matmul", "matmul"),
        Entry(r"te_gemm(_v2)?_ffi", "matmul", "matmul with a collective"),
        Entry(r"ragged-dot|__cublas\$lt\$groupedMatmul", "matmul", "matmul by groups"),
        Entry(r"convolution", "convolution", "matmul as convolution"),
        Entry(r"__cudnn\$conv(Forward|BiasActivation|Backward).*|__onednn\$convolution",
              "convolution", "matmul as library convolution"),
        Entry(r"__cudnn\$fmha.*|te_fused_attn_(for|back)ward.*", "attention", "matmul in attention"),
        *(Entry(f"{kind}(-start|-update|-done)?", collective=kind) for kind in _XLA_COLLECTIVES),
    ],
    # Kernels, and the events of a TPU's instructions, whose names start with the instruction's.
    "kernel": [
        # An empty `product` would not hide the entries below, so Inductor's element-wise kernels have `none`.
        Entry(r"triton_(poi|red|per|for|spl)_.*", "none"),
        Entry(r"(?i:.*(attn|attention|fmha|flash_?(fwd|bwd)).*)", "attention"),
        Entry(r"(?i:.*(conv(\d|ol|_)|[wd]grad|fprop).*)", "convolution"),
        # The library fbgemm has `gemm` in the names of all its kernels, whatever they do.
        Entry(r"(?i:(.*((^|[^b]|[^f]b)gemm|gemv|matmul|_tem_)|Cijk_|nvjet).*)", "matmul"),
        Entry(r"(?i:(void )?(\w*::)?(n|r|ms)ccl.*)", collective="unknown"),
        Entry(r"%?(send|recv)(-done)?([ .].*)?|.*:_(Host)?(Send|Recv)", activity="communication"),
        Entry(r"%?outfeed([ .].*)?", activity="copy"),
        Entry(r"%?infeed([ .].*)?", activity="input"),
        # ROCm copies with kernels of its own, and a TPU's instruction `copy-done` only waits for a copy.
        Entry(r"__amd_rocclr_(copy|fill).*|%?(copy|(dynamic-(update-)?)?slice)-(start|done)\b.*", role="copies"),
    ],
    # What a collective's name holds, once it is in lower case and has only its letters.
    "collective_words": [
        Entry(f".*{kind.replace('-', '')}.*", collective=kind)
        for kind in ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "send-recv", "broadcast", "barrier",
                     "send", "recv", "gather", "scatter", "reduce")
    ],
}
# fmt: on

PRODUCTS = ("matmul", "convolution", "attention", "recurrent")
COLLECTIVES = sorted({entry.collective for entries in TABLE.values() for entry in entries} - {""})


def rules(vocabulary: str, column: str) -> list[tuple[str, str]]:
    """Return the values that a column has for one key of `TABLE`, each with its pattern, in the order to try them."""
    entries = [(getattr(entry, column), entry.pattern) for entry in TABLE[vocabulary] if getattr(entry, column)]
    return [(value, "|".join(each[1] for each in same)) for value, same in groupby(entries, lambda each: each[0])]


def sql() -> str:
    """Return the table as SQL: a macro for each vocabulary and column, such as `_aten_formula(name)`."""
    return "".join(
        f"CREATE MACRO _{vocabulary}_{column}(name) AS CASE {' '.join(cases)} END;\n"
        for vocabulary in TABLE
        for column in Entry._fields[1:]
        if (cases := [f"WHEN regexp_full_match(name, '{p}') THEN '{value}'" for value, p in rules(vocabulary, column)])
    )
