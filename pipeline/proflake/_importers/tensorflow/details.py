"""The rarely asked parts of an input, kept as text in `details`."""

import json
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from proflake._importers.output import Sink
from proflake._io import protos

_COLUMNS = pa.schema(dict.fromkeys(("message", "owner", "field", "key", "value"), pa.string()) | {"step": pa.int64()})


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


def add_details(sink: Sink, rows: Iterator[dict[str, Any]] | list[dict[str, Any]]) -> None:
    sink.add("details", pa.Table.from_pylist(list(rows), _COLUMNS))


def _as_dict(message: Any, without: Collection[str]) -> dict[str, Any]:
    kept = {field.name: value for field, value in message.ListFields() if field.name not in without}
    if not kept:
        return {}
    from google.protobuf import json_format

    return json_format.MessageToDict(type(message)(**kept) if without else message, preserving_proto_field_name=True)
