"""The blockwise algorithms on intervals, against their definitions."""

import numpy as np
import pytest

from proflake._importers.common import intervals


def innermost(spans, lanes, index):
    def rank(other):
        return spans[other][0], -spans[other][1], other

    holders = [other for other in range(len(spans)) if lanes[other] == lanes[index] and rank(other) < rank(index)]
    return max((other for other in holders if spans[other][1] >= spans[index][1]), key=rank, default=-1)


def ancestry(parents, index):
    return [] if index < 0 else [index, *ancestry(parents, parents[index])]


@pytest.mark.parametrize("block", [1, 3, 1000])
def test_nesting_and_ancestors(monkeypatch, block):
    monkeypatch.setattr(intervals, "BLOCK", block)
    random = np.random.default_rng(block)
    for _ in range(40):
        sizes = random.integers(0, 12, 4)
        lanes = np.repeat(np.arange(4), sizes)
        starts = np.concatenate([random.choice([np.sort, np.array])(random.integers(-5, 15, size)) for size in sizes])
        durations = random.integers(0, 12, len(starts))
        spans = list(zip(starts, starts + durations, strict=True))
        parents = intervals.enclosing(starts, durations, np.cumsum(sizes))
        assert parents.tolist() == [innermost(spans, lanes, index) for index in range(len(spans))]

        is_wanted = random.random(len(spans)) < 0.4
        chains = [[item for item in ancestry(parents, index) if is_wanted[item]] or [-1] for index in range(len(spans))]
        assert intervals.nearest(is_wanted, parents).tolist() == [chain[0] for chain in chains]
        assert intervals.outermost(is_wanted, parents).tolist() == [chain[-1] for chain in chains]
