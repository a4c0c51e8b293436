from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from proflake._cli.flags import Commands


def add_commands(commands: Commands) -> None:
    pass
