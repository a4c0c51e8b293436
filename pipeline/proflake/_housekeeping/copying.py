"""`copy`."""

import os
import threading
from collections import defaultdict
from dataclasses import replace as changed

from proflake._arguments import Path, as_list
from proflake._errors import LakeError, UsageError
from proflake._housekeeping.changes import Change, change_each, require_sound
from proflake._housekeeping.choose import Chosen, Runs, choose
from proflake._housekeeping.renaming import staged_again
from proflake._io.storage import as_text
from proflake._lake import commit, create, dropped, layout, records, verification
from proflake._lake.inventory import Inventory
from proflake._lake.records import Record
from proflake._lake.storage import LostRaceError, Store, explained

_ATTEMPTS = 20
_MAY_DIFFER = ("tags", "revision", "kind")
"""What two runs of the same inputs may differ in."""


def copy(
    from_lake: Path,
    to_lake: Path,
    runs: Runs = None,
    *,
    where: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> list[Change]:
    """Copy runs from one lake into another, which is made if need be. The runs' inputs are not needed.

    `runs` (names or globs) and `where` (a SQL condition on `runs`) narrow the choice, which by default is every run.
    A run keeps everything but its `run_id`, and its files are checked on the way. A run that is there already is left
    `unchanged`, under whatever name, and one that was dropped there is `skipped` unless `runs` names it exactly. One
    that differs from the run of the same name fails. `replace` overrides the last two. Returns a Change for each run.
    If any failed, ChangeError carries the same list, and the others have been copied.
    """
    origin, store = layout.open_lake(from_lake), layout.open_store(to_lake)
    if origin.url == store.url:
        raise UsageError(f"{store.url}: cannot copy a lake into itself")
    create.check_usable(store)
    chosen = choose(origin, runs, where)
    copier = _Copier(origin, store, chosen, runs, where, replace, dry_run)
    return change_each(store, from_lake, chosen, copier.copy_latest)


class _Copier:
    def __init__(
        self, origin: Store, store: Store, chosen: Chosen, runs: Runs, where: str | None, replace: bool, dry_run: bool
    ) -> None:
        self._origin, self._store, self._chosen, self._replace, self._dry_run = origin, store, chosen, replace, dry_run
        self._named = set(map(as_text, as_list(runs)))
        self._originals, self._present = Inventory(origin), Inventory(store)
        hashes = {each for record in chosen.records.values() for each in record.hashes}
        self._stored, self._dropped = map(_by_main_hash, (self._present.mentioning(hashes), dropped.read(store)))
        # An XSpace that took the place of its JSON shares no file with that run, but has kept its `ingested_at`.
        self._json_by_time = {each.ingested_at: each for each in self._present.mentioning(["xspace_json"])}
        self._moves_whole_lake = runs is None and where is None and self._present.is_empty()
        self._preparing, self._is_prepared = threading.Lock(), False
        with explained(store.url, "write to"):
            commit.remove_superseded(store, [] if dry_run else self._present.superseded)

    def copy_latest(self, name: str, record: Record) -> Change:
        """Copy a run. If it is renamed or replaced meanwhile, copy what it has become."""
        record = changed(record, run=name)  # two names that have lost their secrets are shown apart
        for _ in range(_ATTEMPTS):
            require_sound(self._origin, record)
            there = self._present.get(key := layout.name_key(record.run))
            outgrown = self._outgrown_by(record, there)
            try:
                unneeded = None if outgrown else self._unneeded(record, there)
                return unneeded or self._write(record, there, [other for other in outgrown if other != there])
            except LostRaceError:
                if (winner := records.read(self._store, key)) != there:
                    if not winner or _inputs(winner) != _inputs(record):
                        break
                    return Change(name, "unchanged", winner.run_id, winner.tags, "another writer stored it meanwhile")
            if not (latest := _what_became_of(self._origin, record)):
                return Change(name, "skipped", message="another writer dropped the run meanwhile")
            record = latest
        raise LakeError(f"another writer changed the run {name!r} meanwhile; try again")

    def _unneeded(self, record: Record, there: Record | None) -> Change | None:
        """Return the Change of a run that is not to be copied."""
        name = record.run
        if not there:
            if twin := next((other for other in self._others_with(record) if self._is_twin(other, record)), None):
                return Change(name, "unchanged", twin.run_id, twin.tags, f"already stored as {twin.run!r}")
            gone = self._dropped[record.hashes[0]]
            was_dropped = any(record.is_timed or each.ingested_as == record.ingested_as for each in gone)
            if was_dropped and not self._replace and name not in self._named:
                return Change(name, "skipped", message="it was dropped there; give its exact name, or use --replace")
        elif _inputs(there) == _inputs(record):
            # A call that was killed just after it joined some runs into this one may have left those behind.
            if there.renamed_from and there.capture_id and not self._dry_run:
                commit.remove_superseded(self._store, [part for part in self._parts_of(record) if part.capture_id])
            differences = [what for what in _MAY_DIFFER if getattr(there, what) != getattr(record, what)]
            if not self._replace or not (differences or verification.run_problems(self._store, there)):
                note = f"keeps its own {' and '.join(differences)}; --replace copies it again" if differences else None
                return Change(name, "unchanged", there.run_id, there.tags, note)
        elif not self._replace:
            raise LakeError(f"{self._store.url}: already has a run named {name!r}, with other contents: use --replace")
        return None

    def _outgrown_by(self, record: Record, there: Record | None) -> list[Record]:
        """Return the runs that were copied before `record` took their place, unless its name is another run's."""
        parts = self._parts_of(record)
        return parts if there is None or there in parts else []

    def _parts_of(self, record: Record) -> list[Record]:
        """Return the runs of some of `record`'s files, or of its JSON, that only the second lake still has."""
        hashes = set(record.hashes)
        parts = [other for each in record.hashes for other in self._stored[each] if set(other.hashes) < hashes]
        if (json := self._json_by_time.get(record.ingested_at)) and json.kind != record.kind:
            parts.append(json)

        def gives_way(part: Record) -> bool:
            if part.run == record.run:
                return True
            # A run whose name a user chose keeps it as it grows, so it is not what `record` once was.
            paths = [part.sources[0]["path"], os.path.dirname(part.locations[0])]
            has_name_of_path = os.path.basename(part.run) in map(os.path.basename, paths)
            return has_name_of_path and not self._originals.get(part.key)

        return [part for part in parts if part.is_timed and part.ingested_as == part.run and gives_way(part)]

    def _others_with(self, record: Record) -> list[Record]:
        return [other for other in self._stored[record.hashes[0]] if other.run != record.run]

    def _is_twin(self, other: Record, record: Record) -> bool:
        """A run that this call may overwrite is no twin, and nor is a duplicate that the first lake keeps too."""
        if other.run in self._chosen.records:
            return False
        is_renamed = (other.ingested_as, _inputs(other)) == (record.ingested_as, _inputs(record))
        return is_renamed or (record.is_timed and record.run not in self._named and not self._originals.get(other.key))

    def _write(self, record: Record, there: Record | None, outgrown: list[Record]) -> Change:
        if self._dry_run:
            return Change(record.run, "would_replace" if there or outgrown else "would_add", None, record.tags)
        with staged_again(self._origin, self._store, record, record.run) as (folder, row):
            with self._preparing:
                if not self._is_prepared:
                    create.prepare(self._store, folder)
                    # Otherwise the next ingest would bring the dropped runs into the new lake.
                    if self._moves_whole_lake:
                        dropped.remember(self._store, folder, dropped.read(self._origin))
                    self._is_prepared = True
            # A capture that another run holds has no id here, or the two runs would be taken for one.
            is_duplicate = any(other not in outgrown for other in self._others_with(record))
            row |= {"renamed_from": None, "capture_id": None if is_duplicate else record.capture_id}
            if outgrown:
                commit.succeed(self._store, folder, row, outgrown[0], there)
                commit.remove_superseded(self._store, outgrown)
            else:
                commit.commit(self._store, folder, row, there)
        return Change(record.run, "replaced" if there or outgrown else "added", row["run_id"], record.tags)


def _what_became_of(store: Store, record: Record) -> Record | None:
    """A run keeps its inputs and its `ingested_at` under every name. One that is replaced keeps only its name."""
    inventory = Inventory(store)
    same_inputs = [other for other in inventory.mentioning(record.hashes[:1]) if _inputs(other) == _inputs(record)]
    renamed = (other for other in same_inputs if other.ingested_at == record.ingested_at)
    return next(renamed, inventory.get(record.key))


def _by_main_hash(runs: list[Record]) -> dict[str, list[Record]]:
    by_hash = defaultdict(list)
    for record in runs:
        by_hash[record.hashes[0]].append(record)
    return by_hash


def _inputs(record: Record) -> tuple[object, ...]:
    """Two runs hold the same capture if these are equal. The kind is left out, since `refresh` may change it."""
    return *(source["sha256"] for source in record.sources), *sorted(record.options.items())
