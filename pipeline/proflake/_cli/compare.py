"""`proflake diff`, `trend` and `report`."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import closing

import proflake
from proflake._cli import flags
from proflake._errors import UsageError

_STATUS = {None: 0, "ok": 0, "too few steps": 1, "too few runs": 1, "stale runs": 1, "regression": 3}


def add_commands(commands: flags.Commands) -> None:
    summary = "compare two runs or captures, or fail if one is slower"
    parser = flags.add_command(commands, "diff", _diff, summary, "proflake diff lake 'main/*' pr-17 --fail-above 5")
    parser.usage = "%(prog)s [options] LAKE BASE NEW\n       %(prog)s [options] BASE_PATH NEW_PATH"
    parser.add_argument("source", metavar="LAKE", help="a lake; or with no lake, the file or folder to compare with")
    parser.add_argument(
        "sides", metavar="BASE NEW", nargs="*", help="each a run, or a glob whose runs' steps are pooled"
    )
    parser.add_argument("--base-where", metavar="SQL", help="a condition on `runs`, in place of BASE")
    parser.add_argument("--new-where", metavar="SQL", help="a condition on `runs`, in place of NEW")
    parser.add_argument(
        "--fail-above",
        metavar="PERCENT",
        type=percentage,
        help="exit 3 if the step or a large op type is slower by more than this and than noise explains; "
        "exit 1 if too few steps, or an upgrade between the sides, leave that open",
    )
    flags.add_format(parser, "text", "json")
    flags.add_size_flags(parser.add_argument_group("when comparing two models' files"))

    summary = "find the lasting changes of step time in series of runs, or fail on a slow-down"
    example = "proflake trend lake --by model --over night --fail-above 5"
    parser = flags.add_command(commands, "trend", _trend, summary, example)
    flags.add_source(parser)
    parser.add_argument("runs", metavar="RUN", nargs="*", help="a run or a glob to search; default: all runs")
    parser.add_argument("--where", metavar="SQL", help="search only the runs that meet this condition on `runs`")
    parser.add_argument(
        "--by", metavar="TAG", action="append", help="the tag that names a series; may be repeated; default: one series"
    )
    parser.add_argument(
        "--over",
        metavar="TAG",
        default="captured_at",
        help="what orders a series: a tag, captured_at (the default), ingested_at or run",
    )
    parser.add_argument(
        "--min-percent", metavar="PERCENT", type=percentage, default=3, help="the smallest change to show; default: 3"
    )
    parser.add_argument(
        "--fail-above",
        metavar="PERCENT",
        type=percentage,
        help="exit 3 if a series became slower by more than this and still is; "
        "exit 1 if all series are too short, or one is since an upgrade",
    )
    flags.add_format(parser, "text", "json")

    summary = "write a run, or the trends of a lake, as one HTML page that works offline"
    example = "proflake report lake --run pr-17 --base 'main/*' -o report.html"
    parser = flags.add_command(commands, "report", _report, summary, example)
    flags.add_source(parser)
    parser.add_argument("--run", metavar="NAME", help="default: the only run, or else a page of all runs")
    parser.add_argument("--base", metavar="NAME", help="the run, glob, file or folder to show the changes from")
    parser.add_argument("--by", metavar="TAG", action="append", help="for all runs: the tag that names a series")
    parser.add_argument("--over", metavar="TAG", help="for all runs: what orders a series, as in trend")
    flags.add_output(parser, metavar="FILE", required=True, help="the page to write")


def percentage(text: str) -> float:
    return float(text.removesuffix("%"))


def _diff(args: argparse.Namespace) -> int:
    from proflake._render.diff_text import sections
    from proflake._render.rows import json_text, write_rows

    result = _compared(args)
    with flags.printing():
        if args.format == "json":
            sys.stdout.write(json_text(result.rows))
        else:
            for header, rows, footnote in sections(result.rows):
                write_rows("table", header, rows, sys.stdout)
                print(footnote + "\n" if footnote else "")
    for reason in result.reasons:
        flags.tell(reason)
    return _STATUS[result.verdict]


def _compared(args: argparse.Namespace) -> proflake.Diff:
    from proflake._lake.layout import is_lake

    words, conditions = list(args.sides), {"base_where": args.base_where, "new_where": args.new_where}
    missing = sum(condition is None for condition in conditions.values())
    if len(words) == 1 and missing == 2 and not is_lake(args.source):
        return proflake.diff(args.source, words[0], fail_above=args.fail_above, **flags.sizes(args))
    if len(words) not in (missing, 2):
        raise UsageError("give a lake and two sides, each a run, a glob or a condition; or else two files or folders")
    if len(words) < 2:
        words = [words.pop() if condition is None else None for condition in conditions.values()]
    with proflake.open(args.source, **flags.sizes(args)) as lake:
        return lake.diff(*words, **conditions, fail_above=args.fail_above)


def _trend(args: argparse.Namespace) -> int:
    from proflake._render.rows import json_text, write_rows
    from proflake._render.trend_text import table

    options = {name: getattr(args, name) for name in ("runs", "where", "fail_above", "min_percent")}
    with closing(flags.open_session(args)) as session, flags.hinting(session):
        result = proflake.Lake(session).trend(args.by, args.over, **options)
        with flags.printing():
            if args.format == "json":
                sys.stdout.write(json_text(result.rows))
            elif result.rows:
                write_rows("table", *table(result.rows), sys.stdout)
        for reason in result.reasons:
            flags.tell(reason)
    return _STATUS[result.verdict]


def _report(args: argparse.Namespace) -> None:
    from proflake._render.files import replacing

    if args.base is not None and _are_captures(args.source, args.base):
        page = _report_on_captures(args)
    else:
        with flags.open_source(args) as lake:
            page = lake.report(run=args.run, base=args.base, by=args.by, over=args.over)
    with replacing(args.output) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
        file.write(page)


def _are_captures(source: str, base: str) -> bool:
    """Whether `--base` is a path to read, and not the name of a run in SOURCE."""
    from proflake._io.storage import is_url
    from proflake._lake.layout import is_lake

    return (os.path.exists(base) or is_url(base)) and not is_lake(source)


def _report_on_captures(args: argparse.Namespace) -> str:
    from proflake._sources import open_inputs

    groups = [[args.source], [args.base]]
    session, (runs, base) = open_inputs(groups, flags.input_options(args, args.source, args.base))
    with proflake.Lake(session) as lake:
        run = runs[0] if args.run is None and len(runs) == 1 else args.run
        return lake.report(run=run, base=base[0] if len(base) == 1 else base, by=args.by, over=args.over)
