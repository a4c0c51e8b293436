"""`proflake scope`, `graph`, `op`, `code` and `advise`, with tfprof's flags."""

from __future__ import annotations

import argparse
import sys
from contextlib import closing
from typing import TYPE_CHECKING, Any

from proflake._analyses.tfprof.options import DEFAULTS, METRICS, SELECTS
from proflake._cli import flags
from proflake._errors import UsageError

if TYPE_CHECKING:
    from proflake._engine.session import Session

_VIEWS = {
    "scope": ("tfprof's totals by name scope", "--max_depth=3 --order_by=micros"),
    "graph": ("tfprof's totals along the graph's inputs", "--step=0 --max_depth=10000 --output=timeline:outfile=trace"),
    "op": ("tfprof's totals by op type", "--select=micros,bytes,occurrence --order_by=micros"),
    "code": ("tfprof's totals by line of Python", "--min_micros=1000 --show_name_regexes='model.py.*'"),
}
_HELP = {
    "step": "one step, or -1 for the average",
    "max_depth": "how deep to show",
    "order_by": f"name, occurrence, {', '.join(METRICS)}",
    "select": f"the columns: {', '.join(SELECTS)}",
    "account_displayed_op_only": "total only what is shown",
    "account_type_regexes": "count only nodes with such a type or device",
    "start_name_regexes": "start at these names",
    "trim_name_regexes": "show nothing below these names",
    "show_name_regexes": "show only these names",
    "hide_name_regexes": "hide these names, but not what is below them",
    "dump_to_file": "the same as --output FILE",
}
# A report on a file flattens only these tables, unless its output is a timeline or a pprof file.
_CORE_TABLES = ("nodes", "execs", "trees", "edges")


def add_commands(commands: flags.Commands) -> None:
    for view, (summary, example) in _VIEWS.items():
        parser = flags.add_command(commands, view, _view, summary, f"proflake {view} lake --run baseline {example}")
        _add_common(parser)
        _add_options(parser)
    parser = flags.add_command(commands, "advise", _advise, "tfprof's advice", "proflake advise lake --run baseline")
    _add_common(parser)
    # tfprof's command line takes its options here too, and ignores them.
    _add_options(parser, hidden=True)


def _add_common(parser: argparse.ArgumentParser) -> None:
    flags.add_source(parser, nargs="?")
    parser.add_argument("--run", metavar="NAME", help="needed when there are several runs")
    flags.add_format(parser, "text", "json", "proto")
    flags.add_output(
        parser, default="stdout", help="stdout, none, a file, or file|timeline|pprof:outfile=NAME; default: stdout"
    )
    group = parser.add_argument_group("tfprof's ways to name the source")
    group.add_argument(*flags.spellings("profile_path"), metavar="FILE", help="a ProfileProto")
    group.add_argument(*flags.spellings("graph_path"), metavar="FILE", help="a GraphDef")
    group.add_argument(
        *flags.spellings("run_meta_path"), metavar="LIST", type=_list, help="RunMetadata of steps 0, 1..."
    )


def _add_options(parser: argparse.ArgumentParser, hidden: bool = False) -> None:
    title = "tfprof's options (lists are comma-separated; regexes match whole names)"
    group = parser if hidden else parser.add_argument_group(title)
    for name, default in DEFAULTS.items():
        if name == "output":
            continue
        how: dict[str, Any] = {"type": int, "metavar": "N"}
        if isinstance(default, bool):
            how = {"type": _boolean, "nargs": "?", "const": True, "metavar": "true|false"}
        elif isinstance(default, list | str):
            how = {"type": _list, "metavar": "LIST"} if isinstance(default, list) else {"metavar": "WORD"}
        shown = ",".join(default) if isinstance(default, list) else str(default).lower()
        help = _HELP.get(name, "hide what has less") + f"; default: {shown}" * bool(shown)
        group.add_argument(*flags.spellings(name), default=default, help=argparse.SUPPRESS if hidden else help, **how)


def _list(text: str) -> list[str]:
    return [item for item in text.split(",") if item]


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"{text!r} is not true or false")
    return text.lower() in ("true", "1")


def _view(args: argparse.Namespace) -> None:
    from proflake._analyses.tfprof.reports import profile

    options = {name: getattr(args, name) for name in DEFAULTS}
    wanted = None if args.output.startswith(("timeline:", "pprof:")) else (*_CORE_TABLES, f"{args.command} tree")
    with closing(_open(args, wanted)) as session:
        profile(session, args.command, options, args.run, args.format)


def _advise(args: argparse.Namespace) -> None:
    from proflake._analyses.tfprof.reports import advise

    with closing(_open(args, (*_CORE_TABLES, "attrs", "code tree"))) as session:
        advise(session, None, args.run, args.dump_to_file or args.output, args.format)


def _open(args: argparse.Namespace, wanted: tuple[str, ...] | None) -> Session:
    if sum(map(bool, (args.source, args.profile_path, args.graph_path or args.run_meta_path))) > 1:
        raise UsageError("give only one of SOURCE, --profile_path, or --graph_path with --run_meta_path")
    args.source = args.source or args.profile_path
    if not (args.source or args.graph_path or args.run_meta_path):
        if not args.op_log:
            raise UsageError("give a SOURCE, or --profile_path, --graph_path or --run_meta_path")
        args.source, args.op_log = args.op_log, None
    if args.format == "proto" and args.output == "stdout" and sys.stdout.isatty():
        raise UsageError("a proto is not for a terminal: add --output FILE")
    return flags.open_session(args, wanted)
