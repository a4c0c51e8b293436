from proflake._importers.checkpoint import checkpoint_files
from proflake._importers.format import Format


def _graph_fields(at: str) -> tuple[str, ...]:
    return (f"{at}node.name {at}node.op", f"{at}library.function.signature.name")


def _meta_graph_fields(at: str) -> tuple[str, ...]:
    # The list of ops comes before the graph, and may fill all the bytes that are sampled.
    return (*_graph_fields(f"{at}graph_def."), f"{at}meta_info_def.stripped_op_list.op.name")


GRAPHS = (
    Format(
        "graph",
        "a GraphDef",
        "proflake._importers.run_metadata.importer",  # a graph alone is a run without steps
        revision=2,
        provides=("graph",),
        takes_sizes=True,
        message="graph.GraphDef",
        required=_graph_fields(""),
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


GRAPH_TRANSFER_INFO = Format(
    "graph_transfer_info",
    "a GraphTransferInfo",
    f"{__package__}.graph_transfer_info",
    revision=2,
    provides=("graph",),
    takes_sizes=True,
    message="transfer.GraphTransferInfo",
    required=("node_info.name node_info.type_name", "const_node_info.name const_node_info.dtype"),
    name_hint="transfer",
    rarity=8,
)


OPTIMIZED_FUNCTION_GRAPH = Format(
    "optimized_function_graph",
    "an OptimizedFunctionGraph",
    f"{__package__}.optimized_function_graph",
    revision=2,
    provides=("graph",),
    takes_sizes=True,
    message="graph.OptimizedFunctionGraph",
    required=_graph_fields("function_graph."),
    name_hint=r"function.?graph",
    rarity=8,
)
