"""The rarely asked parts of an input, kept as text in `details`."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import pyarrow as pa

from proflake._importers.output import Sink
from proflake._io import protos
from proflake._schema import TABLES


def as_json(message: Any, without: Collection[str] = ()) -> str:
    return json.dumps(_as_dict(message, without), sort_keys=True)


def detail_rows(
    message: Any, without: Collection[str] = (), owner: str | None = None, step: int | None = None
) -> Iterator[dict[str, Any]]:
    """A row for each field that is set, and for each entry of a map or list."""
    shared = {"message": message.DESCRIPTOR.name, "owner": owner, "step": step}
    for field, content in _as_dict(message, without).items():
        described = message.DESCRIPTOR.fields_by_name[field]
        entries: Any = [(None, content)]
        if protos.is_repeated(described):
            entries = sorted(content.items()) if isinstance(content, dict) else enumerate(content)
        for key, value in entries:
            text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
            yield shared | {"field": field, "key": None if key is None else str(key), "value": text}


def add_details(
    sink: Sink, message: Any, without: Collection[str] = (), owner: str | None = None, step: int | None = None
) -> None:
    add_rows(sink, "details", detail_rows(message, without, owner, step))


def add_rows(sink: Sink, table: str, rows: Iterable[dict[str, Any]]) -> None:
    """Give the sink some rows of a table. A key that a row lacks is NULL."""
    if listed := list(rows):
        sink.add(table, pa.Table.from_pylist(listed, TABLES[table].arrow()))


def _as_dict(message: Any, without: Collection[str]) -> dict[str, Any]:
    kept = {field.name: value for field, value in message.ListFields() if field.name not in without}
    if not kept:
        return {}
    from google.protobuf import json_format

    return json_format.MessageToDict(type(message)(**kept) if without else message, preserving_proto_field_name=True)
