"""Counting the turns of a loop, in either of TensorFlow's two forms."""

import math
from collections.abc import Callable
from typing import NamedTuple

from proflake._importers.inference.passes import Tally, gaps_in, repeated, uncounted
from proflake._importers.inference.tensor import Gap, Ramp, Tensor, Until, either

Test = Callable[[list[Tensor]], tuple[Tensor, Tally]]
Turn = Callable[[list[Tensor]], tuple[list[Tensor], Tally]]
_MOST_FOLLOWED_TURNS = 4096


class Loop(NamedTuple):
    name: str
    depth: int
    test: Test
    """Gives the condition's value for the loop's variables, and the ops that it ran."""
    turn: Turn
    """Gives the variables of the next turn, and the ops that it ran. It is always called right after `test`."""
    may_go_on: Callable[[], bool]
    """Whether the limit on the work of the analysis allows another turn."""

    def run(self, start: list[Tensor]) -> tuple[list[Tensor], Tally]:
        """Return the loop's variables at its end, and the ops of all its turns.

        One turn is analysed for all, with whatever changes between turns left unknown. If that does not tell the
        number of turns, or loses a shape or a branch that the first turn knew, the turns are followed one by one.
        """
        goes_on, first_test = self.test(start)
        if _truth(goes_on) is False:
            return start, first_test
        second, first_turn = self.turn(start)
        variables = [self._with_counters(a, b) for a, b in zip(start, second, strict=True)]
        while True:
            condition, test = self.test(variables)
            following, turn = self.turn(variables)
            widened = [self._widened(a, b) for a, b in zip(variables, following, strict=True)]
            if widened == variables:
                break
            variables = widened

        until = condition.scalar
        has_end = isinstance(until, Until) and until.loop == self.depth and until.turns < math.inf
        turns = int(until.turns) if has_end else None
        is_worth_following = turns is None or (gaps_in(turn) > gaps_in(first_turn) and turns <= _MOST_FOLLOWED_TURNS)
        if is_worth_following and _truth(goes_on) and (followed := self._follow(start)):
            return followed
        if turns is not None:
            ends = [self._at(tensor, turns - 1) for tensor in following]
            return ends, repeated(test, turns + 1) + repeated(turn, turns)
        cause = goes_on.gap if goes_on.gap and _truth(goes_on) is None else Gap("loop", self.name)
        ends = [self._at(tensor, None) for tensor in variables]
        ends = [end._replace(gap=end.gap or cause) if None in (end.values or ()) else end for end in ends]
        return ends, uncounted(test + turn, "loop", cause)

    def _follow(self, variables: list[Tensor]) -> tuple[list[Tensor], Tally] | None:
        total = Tally()
        for _ in range(_MOST_FOLLOWED_TURNS + 1):
            condition, test = self.test(variables)
            total.update(test)
            if _truth(condition) is False:
                return variables, total
            if _truth(condition) is None or not self.may_go_on():
                break
            variables, turn = self.turn(variables)
            total.update(turn)
        return None

    def _with_counters(self, first: Tensor, second: Tensor) -> Tensor:
        """Guess that an integer goes on changing as it did in the first turn. `_widened` drops a wrong guess."""
        both = either(first, second, self.name)
        if type(first.scalar) is type(second.scalar) is int and first.scalar != second.scalar and both.values:
            return both._replace(values=(Ramp(self.depth, first.scalar, second.scalar - first.scalar),))
        return both

    def _widened(self, variable: Tensor, following: Tensor) -> Tensor:
        counter = variable.scalar
        is_counter = isinstance(counter, Ramp) and counter.loop == self.depth
        if is_counter and following.scalar == Ramp(self.depth, counter.at(1), counter.stride):
            following = following._replace(values=variable.values)
        elif is_counter:
            following = following._replace(values=(None,))
        return either(variable, following, self.name)

    def _at(self, tensor: Tensor, turn: int | None) -> Tensor:
        """Replace the values that depend on this loop's turn by those of one turn, or by None if that is unknown."""

        def settled(value: object) -> object:
            if not isinstance(value, Ramp | Until) or value.loop != self.depth:
                return value
            return value.at(turn) if isinstance(value, Ramp) and turn is not None else None

        return tensor._replace(values=tuple(map(settled, tensor.values))) if tensor.values else tensor


def _truth(condition: Tensor) -> bool | None:
    return bool(condition.scalar) if isinstance(condition.scalar, int | float) else None
