"""TensorDescriptions as columns of `tensors`."""

from typing import Any

import numpy as np
import pyarrow as pa

from proflake._importers.output import Sink
from proflake._importers.tensorflow.attrs import dims
from proflake._importers.tensorflow.details import add_details, detail_rows
from proflake._io import protos
from proflake._io.arrays import Ints, ints, labels, merged
from proflake._io.messages import parse
from proflake._timeline.columns import Numbering


class Shapes:
    """Parses each distinct TensorShapeProto once."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._serialized = Numbering([None])
        self.dims: list[list[int] | None] = [None]

    def numbers(self, raw: pa.ListArray) -> Ints:
        """Return each serialized shape's index in `dims`. An absent shape gets index 0, which is unknown."""
        numbers = np.where(ints(raw.value_lengths()) > 0, self._serialized.of(merged(raw)), 0)
        for data in self._serialized.values[len(self.dims) :]:
            shape = parse("values.TensorShapeProto", data)
            self.dims.append(dims(shape))
            if any(dim.name for dim in shape.dim):
                add_details(self._sink, detail_rows(shape, owner=str(self.dims[-1])))
        return numbers

    def column(self, numbers: Ints) -> pa.Array:
        distinct, indices = np.unique(numbers, return_inverse=True)
        return pa.array([self.dims[number] for number in distinct.tolist()], pa.list_(pa.int64())).take(indices)


def tensor_columns(descriptions: pa.StructArray, shapes: pa.Array) -> dict[str, Any]:
    buffers = buffer_columns(descriptions.field("allocation_description"))
    return {"dtype": type_names(descriptions.field("dtype")), "shape": shapes, **buffers}


def buffer_columns(allocations: pa.StructArray) -> dict[str, pa.Array]:
    """Return the fields of each AllocationDescription as columns, with NULL where there is none."""
    return dict(zip(allocations.type.names, allocations.flatten(), strict=True))


def type_names(numbers: pa.Array) -> pa.Array:
    distinct, indices = np.unique(ints(numbers), return_inverse=True)
    return labels(indices, [protos.data_type_name(number) for number in distinct.tolist()])
