"""The public face of tfprof's four reports, as SQL. Their rules are in `sql/tfprof`.

Each report is a macro that takes tfprof's options, and a view that takes none. They share their options and most of
their columns, so their definitions and comments are made from the tables here.
"""

from typing import NamedTuple

_MINIMUMS = ("bytes", "peak_bytes", "residual_bytes", "output_bytes", "micros", "accelerator_micros", "cpu_micros")
_MINIMUMS_OF_COUNTS = ("params", "float_ops", "occurrence")
_OPTIONS = {
    "step": ("BIGINT", "-1"),
    "max_depth": ("BIGINT", "2147483647"),
    "order_by": ("VARCHAR", "'name'"),
    "account_displayed_op_only": ("BOOLEAN", "false"),
    **{f"min_{word}": ("BIGINT", "0") for word in (*_MINIMUMS, *_MINIMUMS_OF_COUNTS)},
    "account_type_regexes": ("VARCHAR[]", "['.*']"),
    "start_name_regexes": ("VARCHAR[]", "['.*']"),
    "trim_name_regexes": ("VARCHAR[]", "[]"),
    "show_name_regexes": ("VARCHAR[]", "['.*']"),
    "hide_name_regexes": ("VARCHAR[]", "[]"),
}
"""Each option's type and default. An option that is NULL takes its default."""

_METRICS = {
    "run_count": "Executions",
    "exec_micros": "CPU plus accelerator time, in microseconds",
    "accelerator_exec_micros": "Accelerator time, in microseconds",
    "cpu_exec_micros": "CPU time, in microseconds",
    "requested_bytes": "Bytes requested",
    "peak_bytes": "Peak bytes, added up",
    "residual_bytes": "Bytes still held at the end",
    "output_bytes": "Bytes of outputs",
    "parameters": "Parameters",
    "float_ops": "Floating-point operations",
}
_COUNTS = ("run_count", "total_run_count", "total_definition_count")


class _Report(NamedTuple):
    """How a report differs from the others, in the words of its comments."""

    row: str
    name: str
    own: str = ": this node alone."
    total: str = ": with all below it."
    has_counts: bool = True


_REPORTS = {
    "scope": _Report("scope or node of the tree of names", "The full name of the scope or node"),
    "graph": _Report("node, hung under the first consumer that reaches it", "The node''s name"),
    "op": _Report(
        "op type", "The op type", ": nodes of this type.", ". CUMULATIVE: this type and all later rows.", False
    ),
    "code": _Report(
        "Python frame of the merged stacks; none for a run without traces",
        "The frame, as `file:lineno:function`",
        ": nodes that this frame creates itself.",
        has_counts=False,
    ),
}


def sql() -> str:
    fields = ", ".join(f"'{name}': coalesce({name}::{kind}, {default})" for name, (kind, default) in _OPTIONS.items())
    shared = [
        f"CREATE MACRO _tfprof_options({', '.join(_OPTIONS)}) AS {{{fields}}};",
        f"CREATE MACRO _tfprof_defaults() AS _tfprof_options({', '.join(['NULL'] * len(_OPTIONS))});",
        "-- Summarized: tfprof_op",
    ]
    return "\n".join(shared + [line for view in _REPORTS for line in (*_definitions(view), *_comments(view))])


def _definitions(view: str) -> list[str]:
    """Only the macro sorts its rows: people sum the view over many runs, which sorting would make twice as slow.

    The macro starts from `(SELECT run)`, which adds nothing. Its type is unknown until the call, so DuckDB does not
    bind the rest early, when it would refuse the columns `run` and `step` for clashing with the parameters.
    """
    hidden = ("vertex",) if _REPORTS[view].has_counts else ("vertex", *_COUNTS)
    columns, call = f"* EXCLUDE ({', '.join(hidden)})", f"_tfprof_tree('{view}', "
    if view == "op":
        columns, call = "*", "_tfprof_chain("
    parameters = ", ".join(f"{name} := {default}" for name, (_, default) in _OPTIONS.items())
    return [
        f"CREATE MACRO tfprof_{view}(run := NULL, {parameters}) AS TABLE SELECT v.{columns}",
        f"FROM (SELECT run) CROSS JOIN {call}run, _tfprof_options({', '.join(_OPTIONS)})) v",
        "ORDER BY v.run, v.position;",
        f"CREATE VIEW tfprof_{view} AS SELECT {columns} FROM {call}NULL, _tfprof_defaults());",
    ]


def _comments(view: str) -> list[str]:
    report = _REPORTS[view]
    columns = {
        "position": "The row''s place in tfprof''s output, the root being 0.",
        "parent_position": "The position of its parent; NULL at the root.",
        "depth": "Its distance from the root.",
        "name": f"{report.name}, or `_TFProfRoot`.",
        **{name: meaning + report.own for name, meaning in _METRICS.items()},
        **{f"total_{name}": meaning + report.total for name, meaning in _METRICS.items()},
        "total_definition_count": "How many scopes and nodes the totals cover.",
    }
    rows = f"One row for the root, and one per {report.row}."
    return [
        f"COMMENT ON VIEW tfprof_{view} IS 'tfprof''s {view} view, averaged over steps. {rows}';",
        f"COMMENT ON MACRO TABLE tfprof_{view} IS 'The view of that name for one run or all, with tfprof''s options.';",
        *(
            f"COMMENT ON COLUMN tfprof_{view}.{name} IS '{text}';"
            for name, text in columns.items()
            if report.has_counts or name not in _COUNTS
        ),
    ]
