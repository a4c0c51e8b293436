from proflake._importers.format import Format

GRAPH_TRANSFER_INFO = Format(
    "graph_transfer_info",
    "a GraphTransferInfo",
    f"{__package__}.importer",
    revision=2,
    provides=("graph",),
    takes_sizes=True,
    message="transfer.GraphTransferInfo",
    required=("node_info.name node_info.type_name", "const_node_info.name const_node_info.dtype"),
    name_hint="transfer",
    rarity=8,
)
