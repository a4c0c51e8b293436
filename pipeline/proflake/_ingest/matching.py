"""Finding the stored runs, and the dropped ones, that hold the same capture as a plan, whatever their paths."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from proflake._discover.repeats import host_of, repeats
from proflake._errors import InputError
from proflake._importers.format import Format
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
    return _opening(source)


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
    """Thousands of runs may share a graph, a file's start or a whole model. No look-up goes through all of those."""

    def __init__(self, candidates: Iterable[Record]) -> None:
        self.by_clue: dict[str | None, list[Record]] = defaultdict(list)
        self._by_hash_and_path_end: dict[tuple[str, ...], list[Record]] = defaultdict(list)
        self._by_host: dict[str, dict[tuple[str, str], list[Record]]] = defaultdict(lambda: defaultdict(list))
        for record in {record.run_id: record for record in candidates}.values():
            captures = [source for source in record.sources if source["kind"] == record.sources[0]["kind"]]
            places = {source["location"] for source in captures}
            for clue in {record.run, record.ingested_as, record.row.get("opening_hash"), *places}:
                self.by_clue[clue].append(record)
            for source in captures:
                for path_end in _path_ends(source["location"]):
                    self._by_hash_and_path_end[source["sha256"], *path_end].append(record)
            if record.kind in _REPEATABLE_KINDS:
                name = os.path.basename(record.locations[0])
                self._by_host[host_of(name)][name, record.kind].append(record)

    def matches(self, plan: RunPlan, hashes: Mapping[Source, str]) -> list[Match]:
        main = plan.sources[0]
        # A file that is still being written keeps its start when it moves.
        clues = [plan.name, main.location, *[_opening(main)] * (KINDS[plan.kind].growth is not Format.growth)]
        candidates = [record for clue in clues for record in self.by_clue.get(clue, ())]
        for source in plan.sources:
            # Of several runs with these bytes, those whose paths end most like this one are the likeliest to be it.
            keys = ((hashes.get(source, ""), *path_end) for path_end in _path_ends(source.location))
            candidates += next(filter(None, map(self._by_hash_and_path_end.get, keys)), [])
        found = [(record, relation(plan, record)) for record in {each.run_id: each for each in candidates}.values()]
        found = [pair for pair in found if pair[1] != "other"] or list(self._in_other_formats(plan))
        return [
            Match(record, how, plan.name in (record.run, record.ingested_as), main.location == record.locations[0])
            for record, how in found
        ]

    def _in_other_formats(self, plan: RunPlan) -> Iterator[tuple[Record, Relation]]:
        """Find the runs of a file that repeats the plan's, or that the plan's repeats. Such files share a folder."""
        main = plan.sources[0]
        if plan.kind not in _REPEATABLE_KINDS:
            return
        folder, host = os.path.dirname(main.location), host_of(main.path)
        hosts = {host, ""} & self._by_host.keys() if host else self._by_host
        for (name, kind), runs in (item for each in hosts for item in self._by_host[each].items()):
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
    return {plan.name, *(source.location for source in plan.sources), *map(_opening, plan.sources)}


def _opening(source: Source) -> str:
    return f"{_OPENING_PREFIX}{source.opening}"


def _path_ends(location: str) -> list[list[str]]:
    """The path's last three parts, its last two, its last one and none."""
    parts = location.split("/")
    return [parts[-3:], parts[-2:], parts[-1:], []]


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
