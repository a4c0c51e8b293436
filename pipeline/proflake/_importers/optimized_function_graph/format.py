from proflake._importers.format import Format
from proflake._importers.graph_def.format import graph_fields

OPTIMIZED_FUNCTION_GRAPH = Format(
    "optimized_function_graph",
    "an OptimizedFunctionGraph",
    f"{__package__}.importer",
    revision=2,
    provides=("graph",),
    takes_sizes=True,
    message="graph.OptimizedFunctionGraph",
    required=graph_fields("function_graph."),
    name_hint=r"function.?graph",
    rarity=8,
)
