"""Finding the stored runs, and the dropped ones, that hold the same capture as a plan, whatever their paths."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from proflake._discover.repeats import repeats
from proflake._errors import InputError
from proflake._importers.plan import RunPlan
from proflake._importers.registry import KINDS
from proflake._importers.xspace.format import XSPACE
from proflake._ingest import stored_sources
from proflake._io.source import Source
from proflake._lake.inventory import Inventory
from proflake._lake.records import Record

Relation = Literal["same", "more", "part", "overlap", "other"]
"""How a plan's inputs stand to a stored run's. With `overlap` they have its main file, and other files beside it."""

_OPENING_PREFIX = "first-64k:"
"""How `runs.opening_hash` starts, which shows without parsing a record that it has the column."""
_GROWTHS: dict[str, Relation] = {"nothing": "same", "grew": "more", "other": "other"}
_REPEATABLE_KINDS = [kind for kind, format in KINDS.items() if format.repeated_by]


class Match(NamedTuple):
    record: Record
    relation: Relation
    is_named: bool
    """Whether the run has the plan's name, or had it before a `rename`."""
    is_same_place: bool
    """Whether the plan's main file is the very file that the run was made from."""


def opening_hash(source: Source) -> str:
    if source.opening is None:
        source.head()
    return f"{_OPENING_PREFIX}{source.opening}"


class Matcher:
    """An index of the records that may matter to some plans.

    A new file is hashed while it is decoded, so it is read beforehand only if its start, name or place is known.
    """

    def __init__(
        self, plans: Sequence[RunPlan], inventory: Inventory, dropped: list[Record], each: Callable[..., Iterable[None]]
    ) -> None:
        """`each` is like `map`, and may use threads."""
        self._dropped = _Index(dropped)
        # No XSpace repeats another, so a job that brings only XSpaces need not parse the records of those.
        kinds = {plan.kind for plan in plans}.intersection(_REPEATABLE_KINDS)
        other_formats = set(_REPEATABLE_KINDS if kinds else ()) - (kinds if kinds == {XSPACE.kind} else set())
        nearby = inventory.mentioning({clue for plan in plans for clue in _clues(plan)} | other_formats)
        known = _Index(nearby).by_clue.keys() | self._dropped.by_clue.keys()
        openings = Counter(plan.sources[0].opening for plan in plans)
        knows_all_openings = inventory.all_contain(_OPENING_PREFIX) and None not in self._dropped.by_clue
        suspects = [
            plan
            for plan in plans
            if not knows_all_openings or openings[plan.sources[0].opening] > 1 or not known.isdisjoint(_clues(plan))
        ]
        self._hashes: dict[Source, str] = {}
        list(each(self._hash, dict.fromkeys(source for plan in suspects for source in plan.sources)))
        self._stored = _Index([*nearby, *inventory.mentioning(set(self._hashes.values()))])

    def _hash(self, source: Source) -> None:
        with suppress(InputError):  # whatever reads the file next reports what is wrong with it
            self._hashes[source] = source.fingerprint().sha256

    def main_hash(self, plan: RunPlan) -> str | None:
        """Return the hash of the plan's main file, or None if no other run or plan can have that file."""
        return self._hashes.get(plan.sources[0])

    def stored(self, plan: RunPlan) -> list[Match]:
        return self._stored.matches(plan, self._hashes)

    def dropped(self, plan: RunPlan) -> list[Match]:
        return self._dropped.matches(plan, self._hashes)


class _Index:
    def __init__(self, candidates: Iterable[Record]) -> None:
        self.by_clue: dict[str | None, list[Record]] = defaultdict(list)
        self._by_file_name: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in {record.run_id: record for record in candidates}.values():
            for clue in {
                record.run,
                record.ingested_as,
                record.row.get("opening_hash"),
                *record.locations,
                *record.hashes,
            }:
                self.by_clue[clue].append(record)
            if record.kind in _REPEATABLE_KINDS:
                self._by_file_name[os.path.basename(record.locations[0]), record.kind].append(record)

    def matches(self, plan: RunPlan, hashes: Mapping[Source, str]) -> list[Match]:
        clues = [*_clues(plan), *filter(None, map(hashes.get, plan.sources))]
        candidates = {record.run_id: record for clue in clues for record in self.by_clue.get(clue, ())}
        found = [(record, relation(plan, record)) for record in candidates.values()]
        found = [pair for pair in found if pair[1] != "other"] or list(self._in_other_formats(plan))
        place = plan.sources[0].location
        return [
            Match(record, how, plan.name in (record.run, record.ingested_as), place == record.locations[0])
            for record, how in found
        ]

    def _in_other_formats(self, plan: RunPlan) -> Iterator[tuple[Record, Relation]]:
        """Find the runs of a file that repeats the plan's, or that the plan's repeats. Such files share a folder."""
        main = plan.sources[0]
        folder = os.path.dirname(main.location)
        for (name, kind), runs in self._by_file_name.items() if plan.kind in _REPEATABLE_KINDS else ():
            if not (is_better := repeats(name, main.path, main.kind)) and not repeats(main.path, name, kind):
                continue
            # If the other file is beside the plan's, its bytes tell which run it is, even if the folder has moved.
            beside = stored_sources.hash_at(os.path.join(folder, name))
            for record in runs:
                if beside == record.hashes[0] or (not beside and os.path.dirname(record.locations[0]) == folder):
                    if is_better:
                        yield record, "more"
                    elif beside or stored_sources.is_older_than(main, record):
                        yield record, "part"


def _clues(plan: RunPlan) -> set[str]:
    """What a record of the plan's capture may have in common with the plan, short of reading a whole file."""
    openings = {f"{_OPENING_PREFIX}{source.opening}" for source in plan.sources if source.opening}
    return {plan.name, *(source.location for source in plan.sources), *openings}


def relation(plan: RunPlan, record: Record) -> Relation:
    """Compare the bytes of a plan's inputs with those of a stored run's."""
    now, then = [source.fingerprint().sha256 for source in plan.sources], record.hashes
    if now == then:
        return "same"
    if set(then) < set(now):
        return "more"
    if now[0] in then and record.sources[then.index(now[0])]["kind"] == record.sources[0]["kind"]:
        return "part" if set(now) < set(then) else "overlap"
    if plan.kind == record.kind and now[1:] == then[1:]:
        return _GROWTHS[KINDS[plan.kind].growth(plan.sources[0], stored_sources.fingerprint(record.sources[0]))]
    return "other"
