"""`proflake ingest`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import proflake
from proflake._cli import flags

if TYPE_CHECKING:
    from proflake._cli.flags import Commands


def add_commands(commands: Commands) -> None:
    parser = flags.add_command(commands, "ingest", _ingest, "add profiles to a lake", "proflake ingest lake logs/")
    parser.add_argument("lake", metavar="LAKE")
    parser.add_argument("paths", metavar="PATH", nargs="+")
    parser.add_argument("--run", metavar="NAME")
    flags.add_input_flags(parser)


def _ingest(args: argparse.Namespace) -> None:
    proflake.ingest(
        args.lake, args.paths, run=args.run, op_log=args.op_log, checkpoint_path=args.checkpoint_path, kind=args.kind
    )
