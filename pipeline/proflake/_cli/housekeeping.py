"""`proflake drop`, `tag`, `rename` and `copy`."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import proflake
from proflake._cli import flags

if TYPE_CHECKING:
    from proflake._cli.flags import Commands
    from proflake._housekeeping.changes import Change


def add_commands(commands: Commands) -> None:
    example = 'proflake drop lake --where "ingested_at < now() - INTERVAL 90 DAY"'
    parser = flags.add_command(commands, "drop", _drop, "remove runs from a lake", example)
    parser.add_argument("lake", metavar="LAKE")
    flags.add_run_choice(parser)
    flags.add_change_flags(parser)

    example = "proflake tag lake 'nightly/*' --set team=vision --unset owner"
    parser = flags.add_command(commands, "tag", _tag, "set or remove tags of runs", example)
    parser.add_argument("lake", metavar="LAKE")
    flags.add_run_choice(parser)
    parser.add_argument("--set", metavar="KEY=VALUE", type=flags.tag, action="append", help="may be given many times")
    parser.add_argument("--unset", metavar="KEY", action="append", help="may be given many times")
    flags.add_change_flags(parser)

    example = "proflake rename lake logs/profile_100 baseline"
    parser = flags.add_command(commands, "rename", _rename, "give a run another name", example)
    parser.add_argument("lake", metavar="LAKE")
    parser.add_argument("old", metavar="OLD", help="the run's name")
    parser.add_argument("new", metavar="NEW", help="a name that no run has")
    flags.add_change_flags(parser)

    example = "proflake copy lake s3://perf/lake"
    parser = flags.add_command(commands, "copy", _copy, "copy runs from one lake into another", example)
    parser.add_argument("from_lake", metavar="FROM_LAKE")
    parser.add_argument("to_lake", metavar="TO_LAKE", help="a folder or URL, which is made if need be")
    flags.add_run_choice(parser, default="every run")
    parser.add_argument("--replace", action="store_true", help="replace a run of the same name that differs")
    flags.add_change_flags(parser)


def _drop(args: argparse.Namespace) -> int:
    return _change(args, proflake.drop, args.lake, args.runs or None, where=args.where)


def _tag(args: argparse.Namespace) -> int:
    edits = {"set": dict(args.set or ()), "unset": args.unset or ()}
    return _change(args, proflake.tag, args.lake, args.runs or None, where=args.where, **edits)


def _rename(args: argparse.Namespace) -> int:
    return _change(args, proflake.rename, args.lake, args.old, args.new)


def _copy(args: argparse.Namespace) -> int:
    lakes = args.from_lake, args.to_lake
    return _change(args, proflake.copy, *lakes, args.runs or None, where=args.where, replace=args.replace)


def _change(args: argparse.Namespace, function: Callable[..., list[Change]], *given: Any, **keywords: Any) -> int:
    """Call the function, and print each failure, the changes if they were asked for, and a count."""
    try:
        changes = function(*given, dry_run=args.dry_run, **keywords)
    except proflake.ChangeError as error:
        changes = error.changes
    for change in changes:
        if change.message:
            flags.tell(change.message if change.status == "failed" else f"{change.run}: {change.message}")
    if args.format == "json" or (args.dry_run and changes):
        with flags.printing():
            _print(changes, args.format)
    counts = Counter[str](change.status for change in changes)
    if counts["failed"]:
        return 1
    summary = (f"{n} run{'s' * (n > 1)} {status.replace('would_', 'to ')}" for status, n in sorted(counts.items()))
    flags.tell(", ".join(summary) or "no run was chosen")
    return 0


def _print(changes: list[Change], format: str) -> None:
    from proflake._render.rows import write_rows

    if format == "json":
        write_rows("json", list(proflake.Change.__annotations__), [list(vars(c).values()) for c in changes], sys.stdout)
        return
    rows = [[c.status, c.run, " ".join(map("=".join, sorted(c.tags.items())))] for c in changes]
    write_rows("table", ["status", "run", "tags"], rows, sys.stdout)
