"""tfprof's options as a dict: their defaults, and what is valid. What they mean is in sql/tfprof."""

import operator
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from proflake._errors import QueryError


class Metric(NamedTuple):
    column: str
    title: str
    unit: str


METRICS = {
    "bytes": Metric("requested_bytes", "requested bytes", "bytes"),
    "peak_bytes": Metric("peak_bytes", "peak bytes", "bytes"),
    "residual_bytes": Metric("residual_bytes", "residual bytes", "bytes"),
    "output_bytes": Metric("output_bytes", "output bytes", "bytes"),
    "micros": Metric("exec_micros", "total execution time", "microseconds"),
    "accelerator_micros": Metric("accelerator_exec_micros", "accelerator execution time", "microseconds"),
    "cpu_micros": Metric("cpu_exec_micros", "cpu execution time", "microseconds"),
    "params": Metric("parameters", "# parameters", "count"),
    "float_ops": Metric("float_ops", "# float_ops", "count"),
}
"""Each metric, under the word that `select`, `order_by` and `min_*` use for it."""
SELECTS = (*METRICS, "device", "op_types", "occurrence", "input_shapes", "tensor_value")
VIEWS = ("scope", "graph", "op", "code")
CHECKERS = ("AcceleratorUtilizationChecker", "OperationChecker", "ExpensiveOperationChecker")

DEFAULTS: dict[str, Any] = {
    "step": -1,
    "max_depth": 10,
    "order_by": "name",
    "select": ["micros"],
    "account_displayed_op_only": False,
    **{f"min_{word}": 0 for word in (*METRICS, "occurrence")},
    "account_type_regexes": [".*"],
    "start_name_regexes": [".*"],
    "trim_name_regexes": [],
    "show_name_regexes": [".*"],
    "hide_name_regexes": [],
    "output": "stdout",
    "dump_to_file": "",
}
"""The defaults of tfprof's command line."""


class Output(NamedTuple):
    kind: str
    """`stdout`, `none`, `file`, `timeline` or `pprof`."""
    path: str = ""


def completed(options: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the defaults and check each option's type. The SQL checks the step, the order and the regexes."""
    require_known("option", options, DEFAULTS)
    result = {name: _typed(name, options.get(name), default) for name, default in DEFAULTS.items()}
    require_known("select", result["select"], SELECTS)
    return result


def require_known(what: str, words: Iterable[str], valid: Collection[str]) -> None:
    for word in words:
        if word not in valid:
            raise QueryError(f"unknown {what} {word!r}; valid: {', '.join(valid)}")


def _typed(name: str, value: Any, default: object) -> Any:
    if value is None:
        return default
    with suppress(TypeError):
        if isinstance(default, list):
            return [value] if isinstance(value, str) else [str(item) for item in value]
        if isinstance(default, str):
            return os.fspath(value)
        if -(2**63) <= (number := operator.index(value)) < 2**63:
            return bool(number) if isinstance(default, bool) else number
    valid = {list: "a list of strings", str: "a string", bool: "True or False", int: "a 64-bit integer"}[type(default)]
    raise QueryError(f"invalid {name} {value!r}; valid is {valid}")


def output_of(options: Mapping[str, Any]) -> Output:
    word = options["output"] or "stdout"
    if options["dump_to_file"]:
        return Output("file", options["dump_to_file"])
    if word in ("stdout", "stdout:", "none", "none:"):
        return Output(word.rstrip(":"))
    if match := re.fullmatch(r"(file|timeline|pprof)(?::(?:outfile=(.+)|.*))?", word, re.DOTALL):
        if not match[2]:
            raise QueryError(f"the output {word!r} names no file; valid is {match[1]}:outfile=NAME")
        return Output(match[1], match[2])
    return Output("file", word)
