"""`proflake verify` and `vacuum`."""

from __future__ import annotations

import argparse
import sys

import proflake
from proflake._cli import flags
from proflake._text import printable


def add_commands(commands: flags.Commands) -> None:
    summary = "check a lake for missing or damaged files"
    parser = flags.add_command(commands, "verify", _verify, summary, "proflake verify lake")
    parser.add_argument("lake", metavar="LAKE")
    flags.add_format(parser, "table", "json")

    summary = "delete the files that crashed writers left"
    parser = flags.add_command(commands, "vacuum", _vacuum, summary, "proflake vacuum s3://bucket/lake --older-than 2d")
    parser.add_argument("lake", metavar="LAKE")
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        help="spare younger files: 90m, 12h, 2d; default: 0 on a disk, else 24h",
    )
    flags.add_change_flags(parser)


def _verify(args: argparse.Namespace) -> int:
    from proflake._render.rows import write_rows

    problems = proflake.verify(args.lake)
    if problems or args.format == "json":
        with flags.printing():
            write_rows(args.format, proflake.Problem._fields, problems, sys.stdout)
    flags.tell(
        f"{args.lake}: " + (f"{_count(len(problems), 'file')} missing or damaged" if problems else "all is well")
    )
    return 1 if problems else 0


def _vacuum(args: argparse.Namespace) -> None:
    from proflake._render.rows import write_rows

    paths = proflake.vacuum(args.lake, older_than=args.older_than, dry_run=args.dry_run)
    if args.format == "json":
        status = "would_delete" if args.dry_run else "deleted"
        write_rows("json", ["path", "status"], [[path, status] for path in paths], sys.stdout)
    else:
        sys.stdout.writelines(f"{printable(path)}\n" for path in paths)
    flags.tell(f"{_count(len(paths), 'file')} {'to delete' if args.dry_run else 'deleted'}")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
