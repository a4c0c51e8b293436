"""A capture of PyTorch's profiler, as events, nodes, calls and allocations."""

import numpy as np

from proflake._importers.chrome_json.pytorch import calls, events
from proflake._importers.chrome_json.pytorch.capture import Capture, Role, read
from proflake._importers.chrome_json.pytorch.collectives import mark_collectives
from proflake._importers.chrome_json.pytorch.context import context_of
from proflake._importers.chrome_json.pytorch.memory import emit_allocations
from proflake._importers.chrome_json.pytorch.nesting import Nesting, nesting_of
from proflake._importers.chrome_json.pytorch.nodes import nodes_of
from proflake._importers.chrome_json.pytorch.steps import find_steps, launched_earlier, steps_of_intervals
from proflake._importers.chrome_json.reader import Reader
from proflake._importers.common.activities import BACKGROUND, COMPILE, COMPUTE, INPUT
from proflake._importers.common.steps import FROM_MARKERS, unplaced_warnings
from proflake._importers.common.timed_ops import emit_nodes
from proflake._importers.output import Facts, Sink
from proflake._importers.plan import RunPlan


def flatten(plan: RunPlan, sink: Sink) -> Facts:
    reader = Reader(plan.sources[0], is_lenient=True)
    capture = read(reader, sink)
    nesting, places = nesting_of(capture), events.places_of(capture, reader)
    is_product, is_kernel = calls.products(capture, nesting), capture.has_role(Role.KERNEL)
    collective, kinds = mark_collectives(capture, nesting)
    activity = events.activities_of(capture, nesting, is_product, collective >= 0)
    steps = find_steps(capture, nesting, is_product & (activity != COMPILE))
    loads_data = (activity == INPUT) | (activity == BACKGROUND)
    node, graph = nodes_of(capture, nesting, context_of(capture, nesting, loads_data, steps.is_anchor), places)

    # While it compiles, PyTorch runs the ops on tensors without data.
    call = calls.emit_calls(capture, nesting, node, activity != COMPILE, is_kernel & (activity == COMPUTE), sink)
    found = events.Findings(steps_of_intervals(capture, nesting, steps), node, call, activity, collective, kinds)
    events.emit_events(capture, nesting, steps, places, found, sink)
    events.emit_accelerators(reader.header.get("deviceProperties"), places, sink)
    emit_allocations(capture, nesting, steps, node, sink)
    warnings = emit_nodes(graph, plan, sink) + reader.warnings() + _warnings(capture, nesting, found, plan)

    had_gpu = bool(reader.header.get("deviceProperties") or capture.named("LaunchKernel").any())
    has_layers = graph.column("layer").null_count < len(graph.nodes) or capture.has_role(Role.PYTHON).any()
    lacks = {
        "no step markers": steps.found_by != FROM_MARKERS,
        "no ProfilerStep (record with schedule=... and call step())": steps.found_by != FROM_MARKERS,
        "no ops (record with activities=[CPU, CUDA])": not capture.has_role(Role.OP).any(),
        "no kernels (record with activities=[CPU, CUDA])": had_gpu and not is_kernel.any(),
        "no shapes (record with record_shapes=True)": not capture.inputs.any(),
        "no stacks (record with with_stack=True)": not graph.has_trace,
        "no layers (record with with_stack=True)": not has_layers,
        "no allocations (record with profile_memory=True)": not len(capture.allocations.start),
        "dropped events": bool(capture.impossible or reader.unpaired),
    }
    return Facts(
        steps=steps.numbers.tolist(),
        origin_nanos=capture.origin_nanos,
        steps_from=steps.found_by,
        has_trace=graph.has_trace,
        miss_accelerator_stream=had_gpu and not is_kernel.any(),
        lacks=[what for what, applies in lacks.items() if applies],
        warnings=warnings,
    )


def _warnings(capture: Capture, nesting: Nesting, found: events.Findings, plan: RunPlan) -> list[str]:
    path, is_work = plan.sources[0].path, found.activity == COMPUTE
    counts = {
        "intervals have impossible times, and are left out": capture.impossible,
        "kernels and copies were launched before the recording began; they count for the first step, under no op": (
            int(launched_earlier(capture, nesting).sum())
        ),
    }
    is_placed = found.step[is_work] >= 0
    unplaced = unplaced_warnings(path, is_placed, np.zeros_like(is_placed), nesting.self_picos[is_work])
    return [f"{path}: {count:,} {what}" for what, count in counts.items() if count] + unplaced
