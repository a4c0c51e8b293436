"""Decodes tfprof's stack traces, the messages `CodeDef`. Each distinct stack and frame is decoded once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._errors import MalformedError
from proflake._io import columnar
from proflake._io.arrays import fields, ints, items, last_of_each, offsets_of
from proflake._timeline.stacks import FRAME_TEXTS, Stacks


def string_table(entries: pa.StructArray) -> pa.Table:
    """The columns `string_id` and `text`, from the entries of an `id_to_string`."""
    entries = entries.take(last_of_each(ints(entries.field("key"))))
    return pa.table({"string_id": entries.field("key"), "text": entries.field("value")})


def decode_stacks(code_defs: pa.Array | pa.ChunkedArray, strings: pa.Table) -> Stacks:
    """Decode one serialized CodeDef per node, looking up its ids in the string table."""
    encoded = pa.chunked_array(code_defs).dictionary_encode().combine_chunks()
    stacks = columnar.decode("profile.CodeDef", encoded.dictionary, raw=("CodeDef.traces",)).field("traces")
    rows, serialized = items(stacks)
    encoded_frames = serialized.dictionary_encode()
    columns = fields(columnar.decode("profile.Trace", encoded_frames.dictionary))
    is_inline = np.any([ints(pc.binary_length(columns[name])) > 0 for name in FRAME_TEXTS], axis=0)
    for name in FRAME_TEXTS:
        ids = ints(columns[f"{name}_id"])
        looked_up = strings["text"].combine_chunks().take(pc.index_in(pa.array(ids), strings["string_id"]))
        uses_id = (ids != 0) | ~is_inline
        # A frame need not have a line of text, so there an id of 0 refers to nothing.
        dangling = uses_id & looked_up.is_null().to_numpy(zero_copy_only=False) & ((ids != 0) | (name != "line"))
        if dangling.any():
            raise MalformedError(
                f"a stack frame refers to string id {ids[dangling][0]}, which id_to_string lacks; is it truncated?"
            )
        columns[name] = pc.if_else(pa.array(uses_id), looked_up.fill_null(""), columns[name])
    resolved = pa.StructArray.from_arrays(list(columns.values()), list(columns))
    distinct = pa.ListArray.from_arrays(offsets_of(rows, len(stacks)), ints(encoded_frames.indices))
    return Stacks(resolved, distinct, ints(encoded.indices))
