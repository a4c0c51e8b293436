"""A capture of PyTorch's profiler, as events, nodes, calls and allocations."""

import numpy as np

from proflake._importers.chrome_json.format import tags_of_rank
from proflake._importers.chrome_json.pytorch.activities import activities_of
from proflake._importers.chrome_json.pytorch.calls import emit_calls, products
from proflake._importers.chrome_json.pytorch.capture import Capture, Role, read
from proflake._importers.chrome_json.pytorch.collectives import find_collectives
from proflake._importers.chrome_json.pytorch.context import INPUT, MAX_SCOPES, Context, context_of
from proflake._importers.chrome_json.pytorch.memory import emit_allocations
from proflake._importers.chrome_json.pytorch.nesting import Nesting, nesting_of
from proflake._importers.chrome_json.pytorch.nodes import nodes_of
from proflake._importers.chrome_json.pytorch.rows import emit_accelerators, emit_events
from proflake._importers.chrome_json.pytorch.steps import find_steps, launched_earlier, steps_of_intervals
from proflake._importers.chrome_json.reader import Reader
from proflake._importers.nodes.from_events import emit_nodes
from proflake._importers.output import Facts, Sink
from proflake._importers.plan import RunPlan
from proflake._io.arrays import Mask
from proflake._timeline.activities import BACKGROUND, COMPILE, COMPUTE
from proflake._timeline.steps import FROM_MARKERS, Steps, unplaced_warnings


def flatten(plan: RunPlan, sink: Sink) -> Facts:
    reader = Reader(source := plan.sources[0], is_lenient=True)
    capture = read(reader, sink)
    # A recording that was triggered from outside the job states its rank after its events.
    if isinstance(job := reader.header.get("distributedInfo"), dict):
        plan.tags = tags_of_rank(source, job) | plan.tags
    nesting = nesting_of(capture)
    is_product, is_kernel = products(capture, nesting), capture.has_role(Role.KERNEL)
    collectives = find_collectives(capture, nesting)
    activity = activities_of(capture, nesting, is_product, collectives.events)
    bounds = find_steps(capture, nesting, is_product & (activity != COMPILE))
    steps = steps_of_intervals(capture, nesting, bounds)
    context = context_of(capture, nesting, (activity == INPUT) | (activity == BACKGROUND), bounds.is_anchor)
    node, graph = nodes_of(capture, nesting, context)

    # While it compiles, PyTorch runs the ops on tensors without data.
    call = emit_calls(capture, nesting, node, activity != COMPILE, is_kernel & (activity == COMPUTE), sink)
    emit_events(capture, nesting, steps, node, call, activity, collectives, sink)
    emit_accelerators(reader.header.get("deviceProperties"), capture, sink)
    emit_allocations(capture, nesting, bounds, node, sink)
    flaws = _flaws(capture, nesting, context, steps, activity == COMPUTE) + (
        graph.stacks.warnings() if graph.stacks else []
    )
    warnings = emit_nodes(graph, plan, sink) + reader.warnings() + [f"{source.path}: {flaw}" for flaw in flaws]

    had_gpu = bool(reader.header.get("deviceProperties") or len(capture.named("LaunchKernel")))
    lacks = {
        "no step markers": steps.found_from != FROM_MARKERS,
        "no ops": not capture.has_role(Role.OP).any(),
        "no shapes": not capture.inputs.any(),
        "no layers": not (context.layer.any() or capture.has_role(Role.PYTHON).any()),
        "no allocations": not len(capture.allocations.start),
        "dropped events": capture.impossible or reader.has_dropped_events,
    }
    return Facts(
        steps=steps.numbers.tolist(),
        origin_nanos=capture.origin_nanos,
        steps_from=steps.found_from,
        has_trace=graph.has_trace,
        miss_accelerator_stream=had_gpu and not is_kernel.any(),
        lacks=[what for what, applies in lacks.items() if applies],
        warnings=warnings,
    )


def _flaws(capture: Capture, nesting: Nesting, context: Context, steps: Steps, is_work: Mask) -> list[str]:
    is_deep = np.array([len(path) >= MAX_SCOPES for path in context.paths.values])
    counts = {
        "intervals have impossible times, and are left out": capture.impossible,
        "kernels and copies were launched before the recording began; they count for the first step, under no op": (
            launched_earlier(capture, nesting).sum()
        ),
        f"ops reach the limit of {MAX_SCOPES} modules or annotations around them, and their names lack any beyond it": (
            (nesting.is_op & (is_deep[context.layer] | is_deep[context.annotations])).sum()
        ),
    }
    is_placed = steps.of_event[is_work] >= 0
    unplaced = unplaced_warnings(is_placed, np.zeros_like(is_placed), nesting.self_picos[is_work])
    return [f"{count:,} {what}" for what, count in counts.items() if count] + unplaced
