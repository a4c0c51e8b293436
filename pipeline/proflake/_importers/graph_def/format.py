from proflake._importers.checkpoint import checkpoint_files
from proflake._importers.format import Format


def graph_fields(at: str) -> tuple[str, ...]:
    return (f"{at}node.name {at}node.op", f"{at}library.function.signature.name")


def _meta_graph_fields(at: str) -> tuple[str, ...]:
    # The list of ops comes before the graph, and may fill all the bytes that are sampled.
    return (*graph_fields(f"{at}graph_def."), f"{at}meta_info_def.stripped_op_list.op.name")


GRAPHS = (
    Format(
        "graph",
        "a GraphDef",
        "proflake._importers.run_metadata.importer",  # a graph alone is a run without steps
        revision=2,
        provides=("graph",),
        takes_sizes=True,
        message="graph.GraphDef",
        required=graph_fields(""),
        name_hint=r"graph(_?def)?$",
        rarity=2,
        own_name=r"graph\.pb(txt)?",
        role="graph",
    ),
    Format(
        "meta_graph",
        "a MetaGraphDef",
        run_kind="graph",
        message="saved.MetaGraphDef",
        required=_meta_graph_fields(""),
        name_hint=r"\.meta$|meta.?graph",
        rarity=6,
        role="wrapped graph",
        clutter={checkpoint_files.NAMES: checkpoint_files.WHY_SKIPPED},
    ),
    Format(
        "saved_model",
        "a SavedModel",
        run_kind="graph",
        message="saved.SavedModel",
        required=_meta_graph_fields("meta_graphs."),
        name_hint=r"saved.?model",
        rarity=7,
        role="wrapped graph",
    ),
)
