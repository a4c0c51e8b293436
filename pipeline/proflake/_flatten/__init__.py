"""From decoded inputs to the lake's tables."""

from importlib import import_module

from proflake._flatten.checks import CheckedSink
from proflake._flatten.output import Facts, Sink
from proflake._read.plan import RunPlan

FLATTENERS = {
    "profile": "tfprof.profile",
    "op_log": "tfprof.op_log",
    "run_metadata": "session.session",
    "graph": "session.session",
    "event_file": "session.event_file",
    "tensor_description": "session.tensor_description",
    "optimized_function_graph": "session.optimized_function_graph",
    "graph_transfer_info": "session.graph_transfer_info",
    "timeline": "trace.timeline",
    "xspace": "trace.xspace",
}
"""Per kind of run, the module whose `flatten(plan, sink)` reads it. Only the one that is needed is imported."""


def flatten(plan: RunPlan, sink: Sink) -> Facts:
    """Read a run's files, give its rows to the sink, and return the facts for its record."""
    checked = CheckedSink(sink)
    with plan.sources[0].blame():
        facts: Facts = import_module(f"{__name__}.{FLATTENERS[plan.kind]}").flatten(plan, checked)
        checked.finish()
    lacking = {
        "no timings": not checked.has_timings,
        "no traces": not facts.has_trace,
        "no accelerator stream": facts.miss_accelerator_stream,
    }
    facts.lacks = [what for what, applies in lacking.items() if applies] + facts.lacks
    return facts
