"""The formats that proflake reads. To add one, declare a `Format` in its folder and list it here."""

from proflake._importers.chrome_json import format as chrome_json
from proflake._importers.event_file import format as event_file
from proflake._importers.format import Format
from proflake._importers.graph_def import format as graph_def
from proflake._importers.profile_proto import format as profile_proto
from proflake._importers.run_metadata import format as run_metadata
from proflake._importers.xspace import format as xspace
from proflake._io.source import Source

# Where the `recognise` of several formats accepts a file, the first in this order wins.
KINDS: dict[str, Format] = {
    format.kind: format
    for format in (
        profile_proto.PROFILE,
        xspace.XSPACE,
        *graph_def.GRAPHS,
        *run_metadata.STEPS,
        profile_proto.OP_LOG,
        run_metadata.TENSOR_DESCRIPTION,
        graph_def.OPTIMIZED_FUNCTION_GRAPH,
        graph_def.GRAPH_TRANSFER_INFO,
        event_file.EVENT_FILE,
        *chrome_json.DIALECTS,
    )
}


def kinds_with(*roles: str) -> list[str]:
    return [kind for kind, format in KINDS.items() if format.role in roles]


def identify(source: Source, kind: str) -> Source:
    """Tell the source its kind, and so how its bytes are read. The kind may also be a part of a checkpoint."""
    source.kind, source.is_raw = kind, kind == "checkpoint_data"
    source.message = KINDS[kind].message if kind in KINDS else None
    return source
