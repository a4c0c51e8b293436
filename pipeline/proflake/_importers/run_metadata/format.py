from proflake._importers.format import Format

STEPS = (
    Format(
        "run_metadata",
        "a RunMetadata",
        f"{__package__}.importer",
        revision=2,
        remedies={
            "no traces": "save tfprof's op log beside the files, or pass --op-log",
            "no graph": "save the GraphDef beside the files",
            "no accelerator stream": "record with FULL_TRACE, and check that CUPTI loads",
        },
        provides=("timings", "graph"),
        message="run.RunMetadata",
        required=(
            "step_stats.dev_stats.device",
            "step_stats.dev_stats.node_stats.node_name",
            "cost_graph.node.name cost_graph.node.device",
            "partition_graphs.node.op",
            "function_graphs.partition_graphs.node.op",
            "function_graphs.pre_optimization_graph.node.op",
        ),
        name_hint=r"run.?meta",
        rarity=3,
        may_be_bare=True,
        own_name=r"run_meta.*",
        role="step",
    ),
    Format(
        "step_stats",
        "a StepStats",
        run_kind="run_metadata",
        message="run.StepStats",
        required=("dev_stats.node_stats.node_name",),
        name_hint=r"step.?stats",
        rarity=5,
        role="step",
    ),
)


TENSOR_DESCRIPTION = Format(
    "tensor_description",
    "a TensorDescription",
    f"{__package__}.tensors",
    message="run.TensorDescription",
    required=("dtype shape", "dtype allocation_description"),
    name_hint=r"tensor.?desc",
    rarity=8,
)
