"""A batch of StepStats, decoded into one row per NodeExecStats entry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from proflake._importers.tensorflow.devices import Place, places
from proflake._importers.tensorflow.executor import NO_NODE
from proflake._io import columnar
from proflake._io.arrays import Ints, Mask, ints, items, matching
from proflake._timeline.columns import Numbering


@dataclass
class NodeStats:
    stats: pa.StructArray
    listings: list[str]
    """The names that entries are listed under: each a device, or one of its streams."""
    places: list[Place]
    """For each listing, its device and stream."""
    thread_names: list[dict[int, str]]
    """For each listing, its threads' names by id."""
    listing: Ints
    """Each entry's place in `listings`."""
    step: Ints
    event_id: Ints
    node_id: Ints
    """-1 where tfprof makes no node."""

    def __len__(self) -> int:
        return len(self.stats)

    def ints(self, field: str) -> Ints:
        return ints(self.stats.field(field))

    def spread(self, per_listing: list[Any], dtype: type = bool) -> NDArray[Any]:
        """A value per entry from one per listing."""
        return np.array(per_listing, dtype)[self.listing]

    def devices(self, rows: Ints) -> pa.Array:
        return pa.array([place.device for place in self.places]).dictionary_encode().take(self.listing[rows])

    def keys(self, rows: Ints | Mask | slice = slice(None)) -> dict[str, Any]:
        node_ids = pa.array(self.node_id[rows], mask=self.node_id[rows] < 0)
        return {"event_id": self.event_id[rows], "step": self.step[rows], "node_id": node_ids}


def decode_devices(step_stats: list[bytes]) -> tuple[Ints, pa.StructArray]:
    """Every DeviceStepStats, and the message that it is from. Shapes repeat, so they are left serialized."""
    return items(columnar.decode("run.StepStats", step_stats, ("TensorDescription.shape",)).field("dev_stats"))


def node_stats_of(devices: pa.StructArray, steps: Ints, nodes: Numbering, first_event_id: int) -> NodeStats:
    """`steps` has each device's step. A name that is not yet among `nodes` becomes a node, as in tfprof."""
    listing, stats = items(devices.field("node_stats"))
    names = pc.replace_substring_regex(stats.field("node_name"), "(?s):.*", "").dictionary_encode()
    is_node = (~matching(names.dictionary, NO_NODE)).tolist()
    node_ids = [
        nodes.number(name) if wanted else nodes.numbers.get(name, -1)
        for name, wanted in zip(names.dictionary.to_pylist(), is_node, strict=True)
    ]
    listed, threads = (devices.field(name).to_pylist() for name in ("device", "thread_names"))
    return NodeStats(
        stats,
        listed,
        places(listed),
        [{entry["key"]: entry["value"] for entry in entries} for entries in threads],
        listing,
        steps[listing],
        np.arange(first_event_id, first_event_id + len(stats)),
        np.array(node_ids, np.int64)[ints(names.indices)],
    )
