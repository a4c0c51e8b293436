"""Python and SQL read the one table of ops alike, and one line of it teaches both a new name."""

import duckdb
import pyarrow as pa
import pytest

import proflake
import pytorch_builders as pytorch
from proflake._schema import op_table
from proflake._timeline.op_kinds import look_up
from xspace_builders import GPU, capture, event

KNOWN = {
    ("op", "product"): {"_FusedMatMul": "matmul", "DepthwiseConv2dNative": "convolution", "Convert": None},
    ("op", "role"): {"Conv2D": "starts a fusion", "Relu6": "joins a fusion", "Conv2DBackpropInput": None},
    ("op", "activity"): {"IteratorGetNextSync": "input", "HorovodAllgather": "communication", "Gather": None},
    ("aten", "formula"): {
        "aten::baddbmm": "matmul",
        "aten::cudnn_convolution_transpose_backward": "gradients",
        "aten::cudnn_convolution_backward_input": "other product",
        "aten::_scaled_dot_product_flash_attention_backward": "attention",
        "aten::matmul": None,
    },
    ("aten", "role"): {
        "aten::view": "moves data",
        "triton_per_fused_mm_0": "may multiply",
        "triton_poi_fused_convolution_1": "fused",
        "xformers::efficient_Attention": "may multiply",
        "aten::convert": None,
    },
    ("instruction", "collective"): {"all-gather-start": "all-gather", "reduce": None},
    ("instruction", "product"): {"__cublas$lt$matmul$f8": "matmul", "__cudnn$convReorderFilter": None},
    ("kernel", "product"): {
        "sm90_xmma_gemm_f16": "matmul",
        "triton_tem_fused_0": "matmul",
        "triton_poi_fused_convolution_1": "none",
        "fbgemm_gpu::permute_kernel": None,
    },
}


@pytest.mark.parametrize(("vocabulary", "column"), KNOWN)
def test_python_and_sql_know_a_name_alike(vocabulary, column):
    known = KNOWN[vocabulary, column]
    values = [value for value, _ in op_table.rules(vocabulary, column)]
    in_python = [[*values, None][index] for index in look_up(pa.array(known), vocabulary, column, values)]
    query = f"{op_table.sql()} SELECT [_{vocabulary}_{column}(name) FOR name IN ?]"
    assert in_python == duckdb.connect().execute(query, [list(known)]).fetchone()[0] == list(known.values())


@pytest.mark.parametrize(
    ("says", "expected"),
    [
        ({"collective": "all-reduce"}, ("kernel", "communication", "all-reduce")),
        ({"role": "copies"}, ("copy", "copy", None)),
    ],
)
def test_one_line_tells_every_format_what_a_kernel_is(tmp_path, monkeypatch, says, expected):
    monkeypatch.setitem(op_table.TABLE, "kernel", [*op_table.TABLE["kernel"], op_table.Entry("novel.*", **says)])
    for path in (
        capture(tmp_path, {GPU: {"Stream #7": [event("novel_f16", 1, 5)]}}),
        pytorch.trace(tmp_path / "t.json", [pytorch.kernel(1, "novel_f16", 1, 5)]),
    ):
        [row] = proflake.flatten(path)["events"].to_pylist()
        assert (row["category"], row["activity"], row["collective"]) == expected
