"""`drop` and `tag`, which change only a run's record."""

import os
from collections.abc import Iterable, Mapping

from proflake._arguments import Path
from proflake._errors import UsageError
from proflake._housekeeping.changes import Change, change_each, require_sound
from proflake._housekeeping.choose import Runs, choose
from proflake._io.storage import as_text
from proflake._lake import commit, layout
from proflake._lake.records import Record


def drop(lake: Path, runs: Runs = None, *, where: str | None = None, dry_run: bool = False) -> list[Change]:
    """Remove the runs that have one of the names or globs in `runs`, and that meet the SQL condition `where`.

    At least one of the two is needed. Returns a Change for each run. A name or glob that matches no run raises
    ChangeError, a LakeError, once the other runs are gone. A condition that no run meets is no error.

    Only a pattern with `*` is a glob here. One such as `exp[12]` is a name, so that a repeated call drops no other run.
    """
    if runs is None and where is None:
        raise UsageError("say which runs to drop: give names, globs or --where")
    store = layout.open_lake(lake)
    chosen = choose(store, runs, where, to_drop=True)

    def drop_one(name: str, record: Record) -> Change:
        def is_still_chosen(now: Record) -> bool:
            # A run that was replaced or tagged since may no longer meet the condition.
            return where is None or (now.run_id, now.tags) == chosen.judged[name]

        if not is_still_chosen(record) or not (dry_run or commit.drop(store, record, is_still_chosen)):
            return Change(name, "skipped", message="another writer changed the run meanwhile")
        return Change(name, "would_drop" if dry_run else "dropped", record.run_id or None, record.tags)

    return change_each(store, os.fspath(lake), chosen, drop_one, _glob_hint)


def _glob_hint(name: str) -> str:
    looks_like_glob = "*" not in name and ("?" in name or "[" in name)
    return "; drop takes only a pattern with * for a glob" if looks_like_glob else ""


def tag(
    lake: Path,
    runs: Runs = None,
    *,
    set: Mapping[str, str] | None = None,
    unset: str | Iterable[str] = (),
    where: str | None = None,
    dry_run: bool = False,
) -> list[Change]:
    """Give runs the tags in `set`, and take away those whose keys are in `unset`. A later `ingest` undoes neither.

    `runs` (names or globs) and `where` (a SQL condition on `runs`) narrow the choice, which by default is every run.
    Returns a Change for each run. If any failed, ChangeError carries the same list, and the others are tagged.
    """
    added = {as_text(str(key)): as_text(str(value)) for key, value in (set or {}).items()}
    removed = [as_text(key) for key in ([unset] if isinstance(unset, str) else unset)]
    if not added and not removed:
        raise UsageError("say what to change: give --set KEY=VALUE or --unset KEY")
    if "" in added:
        raise UsageError("a tag's key cannot be empty")
    if both := added.keys() & removed:
        raise UsageError(f"the tag {min(both)!r} cannot be both set and unset")
    store = layout.open_lake(lake)

    def edited(tags: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in (tags | added).items() if key not in removed}

    def tag_one(name: str, record: Record) -> Change:
        require_sound(store, record)
        if edited(record.tags) == record.tags:
            return Change(name, "unchanged", record.run_id, record.tags)
        if dry_run:
            return Change(name, "would_tag", record.run_id, edited(record.tags))
        if not (tagged := commit.retag(store, record.key, edited)):
            return Change(name, "skipped", message="another writer dropped the run meanwhile")
        return Change(name, "tagged", tagged.run_id, edited(tagged.tags))

    return change_each(store, os.fspath(lake), choose(store, runs, where), tag_one)
