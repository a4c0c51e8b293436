"""A node with its inputs, as the rules for shapes and values see it."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from proflake._importers.inference.tensor import MOST_VALUES, Tensor, elements
from proflake._importers.tensorflow.attrs import attr

_Rule = TypeVar("_Rule")


class MismatchError(ValueError):
    """The shapes of an op's inputs do not fit together, so that TensorFlow would refuse to run it."""


class Operands(NamedTuple):
    """A method raises LookupError if what it is asked for is unknown, which ends the rule that asked."""

    node: Any
    inputs: list[Tensor]

    def attr(self, *names: str) -> Any:
        return attr(self.node, *names)

    def shape(self, index: int, rank: int | None = None) -> list[int]:
        """Return an input's shape. `rank` is the one that the op demands. A variable's handle has its shape."""
        if (shape := self.inputs[index].content.shape) is not None:
            return list(shape)
        if rank is None:
            raise LookupError("the rank is unknown")
        return [-1] * rank

    def array(self, index: int) -> NDArray[np.object_]:
        """Return the values of a small input, with None for each that is unknown."""
        shape, values = self.inputs[index][:2]
        if shape is None or not 0 <= elements(shape) <= MOST_VALUES:
            raise LookupError("the values are unknown")
        return np.array(values or [None] * elements(shape), object).reshape(shape)

    def integers(self, index: int) -> list[int | None]:
        values = self.inputs[index].values or self.array(index).flat
        return [value if isinstance(value, int) else None for value in values]

    def sizes(self, index: int) -> list[int]:
        """Return an input that spells a shape, with -1 for each unknown size."""
        return [-1 if value is None else value for value in self.integers(index)]

    def constants(self, index: int) -> list[int]:
        known = [value for value in self.integers(index) if value is not None]
        if len(known) != elements(self.inputs[index].shape):
            raise LookupError("a value is unknown")
        return known

    def constant(self, index: int) -> int:
        return self.constants(index)[0]


def by_op_type(rules: Mapping[str, _Rule]) -> Callable[[str], _Rule | None]:
    """Make a look-up by op type from a table whose keys are patterns."""
    return cache(lambda op: next((rule for pattern, rule in rules.items() if re.fullmatch(pattern, op)), None))
