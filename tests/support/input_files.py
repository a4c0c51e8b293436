"""One tiny input of each kind, and the forms in which people save them."""

import bz2
import gzip
import json
import lzma
import struct

import pyarrow as pa
from google.protobuf import json_format, text_format

from proflake._importers.registry import KINDS
from proflake._io.protos import message
from proflake._io.tfrecord import checksum

_GRAPH = """
    node { name: "x" op: "Placeholder" attr { key: "shape" value { shape { dim { size: 2 } dim { size: 3 } } } } }
    node { name: "dense/é" op: "Relu" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    versions { producer: 27 }
"""
_TENSOR = """
    dtype: DT_FLOAT shape { dim { size: 2 } dim { size: 3 } }
    allocation_description { requested_bytes: 24 allocated_bytes: 32 allocator_name: "cpu" ptr: 4096 }
"""
_STEP_STATS = f"""
    dev_stats {{
      device: "/job:localhost/replica:0/task:0/device:CPU:0"
      node_stats {{
        node_name: "dense/é" all_start_micros: 1000 op_end_rel_micros: 7 all_end_rel_micros: 8
        timeline_label: "dense/é = Relu(x)" output {{ tensor_description {{ {_TENSOR} }} }}
        memory {{ allocator_name: "cpu" total_bytes: 32 allocation_records {{ alloc_micros: 1001 alloc_bytes: 32 }} }}
      }}
    }}
"""
_META_GRAPH = f'meta_info_def {{ tensorflow_version: "1.15" }} graph_def {{ {_GRAPH} }}'
MESSAGES = {
    "profile": """
        nodes { key: 0 value { name: "x" op: "Placeholder" op_types: "Placeholder" shape: [2, 3] } }
        steps: 0
    """,
    "op_log": 'log_entries { name: "dense/é" float_ops: 6 types: "activation" }',
    "graph": _GRAPH,
    "meta_graph": _META_GRAPH,
    "saved_model": f"saved_model_schema_version: 1 meta_graphs {{ {_META_GRAPH} }}",
    "run_metadata": f"step_stats {{ {_STEP_STATS} }}",
    "step_stats": _STEP_STATS,
    "tensor_description": _TENSOR,
    "optimized_function_graph": f'name: "f" function_graph {{ {_GRAPH} }} ret_types: DT_FLOAT num_return_nodes: 1',
    "graph_transfer_info": """
        node_info { name: "x" node_id: 2 type_name: "INPUT" soc_op_id: 12 output_count: 1 }
        node_output_info { node_id: 2 max_byte_size: 24 } destination: HEXAGON
    """,
    "xspace": """
        planes {
          name: "/host:CPU"
          lines { id: 1 name: "main" timestamp_ns: 5 events { metadata_id: 1 offset_ps: 1000 duration_ps: 7000000 } }
          event_metadata { key: 1 value { id: 1 name: "dense/Relu:Relu" } }
        }
    """,
}
TIMELINE = {
    "traceEvents": [
        {"name": "process_name", "ph": "M", "pid": 1, "args": {"name": "/job:worker/replica:0/task:0/cpu:0 Compute"}},
        {"ph": "X", "cat": "Op", "name": "Relu", "pid": 1, "tid": 0, "ts": 1000, "dur": 8,
         "args": {"name": "dense/é", "op": "Relu", "input0": "x"}},
    ]
}  # fmt: skip
_TIMES = {"ph": "X", "pid": 1, "tid": 2, "ts": 10.5, "dur": 8}
OTHER_DIALECTS = {
    "pytorch": [
        {"cat": "user_annotation", "name": "ProfilerStep#1", **_TIMES},
        {
            "cat": "cpu_op",
            "name": "aten::mm",
            "args": {"Input Dims": [[2, 3], [3, 4]], "Input type": ["float"]},
            **_TIMES,
        },
        {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "args": {"correlation": 3}, **_TIMES},
        {"cat": "kernel", "name": "ncclKernel_AllReduce", "args": {"correlation": 3}, **_TIMES},
        {"name": "[memory]", "args": {"Bytes": 8, "Addr": 1}, **_TIMES, "ph": "i"},
    ],
    "xspace_json": [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "/host:CPU"}},
        {"name": "train", "args": {"step_num": "1"}, **_TIMES},
    ],
    "chrome_trace": [{"name": "work", **_TIMES, "ph": "B"}, {**_TIMES, "ph": "E"}],
}


def proto(kind, more=""):
    return text_format.Merge(MESSAGES[kind] + more, message(KINDS[kind].message)())


def binary(kind, more=""):
    return proto(kind, more).SerializeToString(deterministic=True)


def as_text(kind):
    if kind == "timeline":
        return json.dumps(TIMELINE, indent=2, ensure_ascii=False)
    return text_format.MessageToString(proto(kind), as_utf8=True)


def as_json(kind, **options):
    return json_format.MessageToJson(proto(kind), ensure_ascii=False, **options)


def record(payload):
    length = struct.pack("<Q", len(payload))
    return length + struct.pack("<I", checksum(length)) + payload + struct.pack("<I", checksum(payload))


def events(*contents):
    """An event file. Each record is "version", "scalar", "graph", "run_metadata" or a plugin's name."""
    tensor = {"dtype": "DT_STRING", "string_val": [binary("run_metadata")]}
    fields = {
        plugin: {"summary": {"value": [{"tensor": tensor, "metadata": {"plugin_data": {"plugin_name": plugin}}}]}}
        for plugin in ("graph_run_metadata", "graph_run_metadata_graph")
    } | {
        "version": {"file_version": "brain.Event:2"},
        "scalar": {"summary": {"value": [{"tag": "loss", "simple_value": 0.5}]}},
        "graph": {"graph_def": binary("graph")},
        "run_metadata": {"tagged_run_metadata": {"tag": "step1", "run_metadata": binary("run_metadata")}},
    }
    event = message("event.Event")
    return b"".join(record(event(wall_time=1.5, **fields[what]).SerializeToString()) for what in contents)


def sample(kind):
    """The usual bytes of a file of this kind."""
    if kind == "event_file":
        return events("version", "graph", "scalar", "run_metadata")
    if kind in OTHER_DIALECTS:
        return json.dumps(OTHER_DIALECTS[kind]).encode()
    return as_text(kind).encode() if kind == "timeline" else binary(kind)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


PACKINGS = {
    "gzip": gzip.compress,
    "zstd": zstd,
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "gzip in two members": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "zstd in two frames": lambda data: zstd(data[:9]) + zstd(data[9:]),
}
SAVINGS = {
    "plain": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "one line": lambda text: text.replace("\n", " ").encode(),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "UTF-16 without BOM": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "gzipped UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
}


def write(folder, files):
    """`files` maps each path under the folder to its bytes, or to a kind whose sample it holds."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(sample(content) if isinstance(content, str) else content)
