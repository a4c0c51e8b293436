"""The blockwise algorithms on intervals, against their definitions."""

import numpy as np
import pytest

from proflake._timeline import columns, nesting


def innermost(spans, lanes, index):
    def rank(other):
        return spans[other][0], -spans[other][1], other

    holders = [other for other in range(len(spans)) if lanes[other] == lanes[index] and rank(other) < rank(index)]
    return max((other for other in holders if spans[other][1] >= spans[index][1]), key=rank, default=-1)


def ancestry(parents, index):
    return [] if index < 0 else [index, *ancestry(parents, parents[index])]


@pytest.mark.parametrize("block", [1, 3, 1000])
def test_nesting_and_ancestors(monkeypatch, block):
    monkeypatch.setattr(columns, "BLOCK", block)
    random = np.random.default_rng(block)
    for _ in range(40):
        sizes = random.integers(0, 12, 4)
        lanes = np.repeat(np.arange(4), sizes)
        starts = np.concatenate([random.choice([np.sort, np.array])(random.integers(-5, 15, size)) for size in sizes])
        durations = random.integers(0, 12, len(starts))
        spans = list(zip(starts, starts + durations, strict=True))
        parents = nesting.enclosing(starts, durations, np.cumsum(sizes))
        assert parents.tolist() == [innermost(spans, lanes, index) for index in range(len(spans))]

        is_wanted = random.random(len(spans)) < 0.4
        chains = [[item for item in ancestry(parents, index) if is_wanted[item]] or [-1] for index in range(len(spans))]
        assert nesting.nearest(is_wanted, parents).tolist() == [chain[0] for chain in chains]
        above = {item for index in np.flatnonzero(is_wanted) for item in ancestry(parents, index)[1:]}
        assert set(np.flatnonzero(nesting.ancestors(np.flatnonzero(is_wanted), parents))) == above
        own = [max(length - durations[parents == index].sum(), 0) for index, length in enumerate(durations)]
        assert [picos for block in nesting.self_times(parents, durations.take) for picos in block] == own
        assert nesting.outermost(is_wanted, parents).tolist() == [chain[-1] for chain in chains]
