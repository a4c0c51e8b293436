"""`proflake ingest` and `refresh`."""

from __future__ import annotations

import argparse
import os
import sys
from collections import Counter

import proflake
from proflake._cli import flags
from proflake._cli.summarize import summarize_lake, tell_summarized
from proflake._errors import LakeError, UsageError

_JOBS = "how many runs to read at once; default: one per core and per GiB of memory"
_SUMMARY = {
    "added": "{} run{} added",
    "replaced": "{} run{} replaced",
    "would_add": "{} run{} to add",
    "would_replace": "{} run{} to replace",
    "unchanged": "{} run{} unchanged",
    "skipped": "{} file{} skipped",
    "failed": "{} input{} failed",
}


def add_commands(commands: flags.Commands) -> None:
    example = "proflake ingest lake logs/ --tag model=resnet"
    parser = flags.add_command(commands, "ingest", _ingest, "add profiles to a lake", example)
    parser.add_argument("lake", metavar="LAKE", help="a folder, or an s3://, gs:// or az:// URL; made if need be")
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, folder, glob or URL; - is standard input")
    parser.add_argument("--run", metavar="NAME", help="the run's name, or a prefix for several; default: its path")
    parser.add_argument("--tag", metavar="KEY=VALUE", type=flags.tag, action="append", help="may be given many times")
    parser.add_argument(
        "--replace", action="store_true", help="replace a run of the same name that differs, is stale or was dropped"
    )
    parser.add_argument(
        "--allow-duplicates", action="store_true", help="store a capture that the lake has from elsewhere"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the runs that the files make, and write nothing")
    parser.add_argument("--jobs", metavar="N", type=int, help=_JOBS)
    parser.add_argument("--spark", metavar="MASTER", help="ingest on the executors of this Spark master")
    parser.add_argument("--summarize", action="store_true", help="then store the summaries, as `summarize` does")
    flags.add_format(parser, "text", "json")
    group = parser.add_argument_group("choosing among the files")
    group.add_argument("--since", metavar="AGE", help="only runs with a file younger than this, such as 36h or 7d")
    group.add_argument("--exclude", metavar="GLOB", action="append", help="leave out files or folders; may be repeated")
    group.add_argument("--tags-from", metavar="TEMPLATE", help="take tags from the paths, as in '{team}/{model}/**'")
    group.add_argument("--allow-empty", action="store_true", help="succeed if there is nothing to ingest")
    flags.add_input_flags(parser)

    summary = "read stale runs again from the files that they came from"
    parser = flags.add_command(commands, "refresh", _refresh, summary, "proflake refresh lake 'nightly/*'")
    parser.add_argument("lake", metavar="LAKE")
    flags.add_run_choice(parser, default="every run")
    parser.add_argument("--jobs", metavar="N", type=int, help=_JOBS)
    parser.add_argument("--allow-missing", action="store_true", help="skip a run whose files are gone or have changed")
    flags.add_change_flags(parser)


def _ingest(args: argparse.Namespace) -> int:
    if os.path.isfile(args.lake) and not os.path.isfile(args.paths[-1]):
        raise LakeError(f"{args.lake} is a file: the lake comes first, and then the inputs")
    try:
        outcomes = _outcomes(args)
    except proflake.IngestError as error:
        outcomes = error.outcomes
    status = _report(args, outcomes)
    if args.summarize and not args.dry_run and any(outcome.run_id for outcome in outcomes):
        status |= tell_summarized(summarize_lake(args))
    return status


def _refresh(args: argparse.Namespace) -> int:
    try:
        outcomes = proflake.refresh(
            args.lake,
            args.runs or None,
            where=args.where,
            dry_run=args.dry_run,
            jobs=args.jobs,
            allow_missing=args.allow_missing,
        )
    except proflake.IngestError as error:
        outcomes = error.outcomes
    return _report(args, outcomes)


def _report(args: argparse.Namespace, outcomes: list[proflake.Outcome]) -> int:
    """Print each failure, the outcomes if they were asked for, and a count. Return the exit status."""
    failed = [outcome for outcome in outcomes if outcome.status == "failed"]
    for outcome in failed:
        flags.tell(f"{outcome.path}: {outcome.message}")
    if args.format == "json" or args.dry_run:
        with flags.printing():
            _print(outcomes, args.format)
    # A lone failure needs no count after it.
    if len(outcomes) > 1 or not failed:
        counts = Counter[str](outcome.status for outcome in outcomes)
        parts = [text.format(n, "s" * (n > 1)) for status, text in _SUMMARY.items() if (n := counts[status])]
        flags.tell(", ".join(parts) or "no run was chosen")
    return 1 if failed else 0


def _outcomes(args: argparse.Namespace) -> list[proflake.Outcome]:
    keywords = {name: getattr(args, name) for name in ("run", "replace", "op_log", "checkpoint_path", "kind")}
    keywords |= flags.sizes(args)
    keywords |= {
        name: getattr(args, name) for name in ("since", "exclude", "tags_from", "allow_empty", "allow_duplicates")
    }
    keywords["tags"] = dict(args.tag or ())
    if args.spark is None or args.dry_run:
        return proflake.ingest(args.lake, args.paths, dry_run=args.dry_run, jobs=args.jobs, **keywords)
    if args.jobs is not None:
        raise UsageError("--jobs and --spark do not go together: Spark decides how many runs it does at once")
    from proflake import spark
    from proflake._cli.spark_session import session_on

    with session_on(args.spark) as session:
        return spark.ingest(session, args.lake, args.paths, **keywords)


def _print(outcomes: list[proflake.Outcome], format: str) -> None:
    from proflake._render.rows import write_rows

    if format == "json":
        names = list(proflake.Outcome.__annotations__)
        write_rows("json", names, [list(vars(outcome).values()) for outcome in outcomes], sys.stdout)
        return
    rows = []
    for outcome in outcomes:
        first, *others = outcome.inputs or [outcome.path]
        tags = " ".join(f"{key}={value}" for key, value in outcome.tags.items())
        rows.append([outcome.status, outcome.run or "", outcome.kind or "", first, tags, outcome.message or ""])
        rows += [["", "", "", path, "", ""] for path in others]
    write_rows("table", ["status", "run", "kind", "files", "tags", "note"], rows, sys.stdout)
