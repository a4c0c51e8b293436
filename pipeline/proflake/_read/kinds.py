"""Telling a file's kind by its content."""

from proflake._errors import MalformedError
from proflake._read import columnar, wire
from proflake._read.source import Source

KINDS = {"profile": "profile.ProfileProto", "op_log": "profile.OpLogProto"}


def kind_of(source: Source) -> str:
    with source.blame():
        piece = next(wire.pieces(source.message_chunks()))
        end = wire.record_end(piece, 0)
        for kind, field in (("profile", "nodes"), ("op_log", "log_entries")):
            try:
                entries = columnar.decode(KINDS[kind], [piece[:end]]).field(field).values
            except MalformedError:
                continue
            if len(entries) and (entries.field("value") if kind == "profile" else entries).field("name")[0].as_py():
                return kind
        raise MalformedError("not a ProfileProto or an OpLogProto")
