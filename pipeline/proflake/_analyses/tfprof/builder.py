"""A stand-in for TensorFlow's class of the same name, for scripts that no longer import TensorFlow."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

from proflake._analyses.tfprof.options import DEFAULTS

_Regexes = Iterable[str] | None


def _preset(**options: Any) -> dict[str, Any]:
    return copy.deepcopy(DEFAULTS) | {"max_depth": 10000, "account_displayed_op_only": True} | options


class ProfileOptionBuilder:
    """Builds the options dict that `Lake.profile` takes. Each `with_` method sets the options that it names."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self._options = copy.deepcopy(DEFAULTS | {"max_depth": 100} if options is None else dict(options))

    @staticmethod
    def trainable_variables_parameter() -> dict[str, Any]:
        """Options that count the parameters of trainable variables."""
        return _preset(account_type_regexes=["_trainable_variables"], select=["params"])

    @staticmethod
    def float_operation() -> dict[str, Any]:
        """Options that list the nodes with floating-point operations, most first."""
        return _preset(min_float_ops=1, order_by="float_ops", select=["float_ops"])

    @staticmethod
    def time_and_memory(
        min_micros: int = 1,
        min_bytes: int = 1,
        min_accelerator_micros: int = 0,
        min_cpu_micros: int = 0,
        min_peak_bytes: int = 0,
        min_residual_bytes: int = 0,
        min_output_bytes: int = 0,
    ) -> dict[str, Any]:
        """Options that list the nodes that take time and memory, slowest first."""
        return (
            ProfileOptionBuilder(_preset(order_by="micros", select=["micros", "bytes"]))
            .with_min_execution_time(min_micros, min_accelerator_micros, min_cpu_micros)
            .with_min_memory(min_bytes, min_peak_bytes, min_residual_bytes, min_output_bytes)
            .build()
        )

    def build(self) -> dict[str, Any]:
        return copy.deepcopy(self._options)

    def _with(self, **options: object) -> Self:
        self._options.update((name, copy.copy(value)) for name, value in options.items() if value is not None)
        return self

    def with_max_depth(self, max_depth: int) -> Self:
        return self._with(max_depth=max_depth)

    def with_min_memory(
        self, min_bytes: int = 0, min_peak_bytes: int = 0, min_residual_bytes: int = 0, min_output_bytes: int = 0
    ) -> Self:
        self._with(min_bytes=min_bytes, min_peak_bytes=min_peak_bytes)
        return self._with(min_residual_bytes=min_residual_bytes, min_output_bytes=min_output_bytes)

    def with_min_execution_time(
        self, min_micros: int = 0, min_accelerator_micros: int = 0, min_cpu_micros: int = 0
    ) -> Self:
        self._with(min_micros=min_micros)
        return self._with(min_accelerator_micros=min_accelerator_micros, min_cpu_micros=min_cpu_micros)

    def with_min_parameters(self, min_params: int) -> Self:
        return self._with(min_params=min_params)

    def with_min_occurrence(self, min_occurrence: int) -> Self:
        return self._with(min_occurrence=min_occurrence)

    def with_min_float_operations(self, min_float_ops: int) -> Self:
        return self._with(min_float_ops=min_float_ops)

    def with_accounted_types(self, account_type_regexes: Iterable[str]) -> Self:
        return self._with(account_type_regexes=account_type_regexes)

    def with_node_names(
        self,
        start_name_regexes: _Regexes = None,
        show_name_regexes: _Regexes = None,
        hide_name_regexes: _Regexes = None,
        trim_name_regexes: _Regexes = None,
    ) -> Self:
        self._with(start_name_regexes=start_name_regexes, trim_name_regexes=trim_name_regexes)
        return self._with(show_name_regexes=show_name_regexes, hide_name_regexes=hide_name_regexes)

    def account_displayed_op_only(self, is_true: bool) -> Self:
        return self._with(account_displayed_op_only=is_true)

    def with_empty_output(self) -> Self:
        return self._with(output="none")

    def with_stdout_output(self) -> Self:
        return self._with(output="stdout")

    def with_file_output(self, outfile: object) -> Self:
        return self._with(output=f"file:outfile={outfile}")

    def with_timeline_output(self, timeline_file: object) -> Self:
        return self._with(output=f"timeline:outfile={timeline_file}")

    def with_pprof_output(self, pprof_file: object) -> Self:
        return self._with(output=f"pprof:outfile={pprof_file}")

    def order_by(self, attribute: str) -> Self:
        return self._with(order_by=attribute)

    def select(self, attributes: Iterable[str]) -> Self:
        return self._with(select=attributes)

    def with_step(self, step: int) -> Self:
        return self._with(step=step)
