"""The importers of graphs: GraphDef, MetaGraphDef, SavedModel, OptimizedFunctionGraph and GraphTransferInfo."""
