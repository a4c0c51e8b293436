"""How a table is declared. Plain data, so that a query need not import Arrow to know the columns."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa


class Scalar(NamedTuple):
    sql: str
    arrow_alias: str

    def arrow(self) -> pa.DataType:
        import pyarrow as pa

        return pa.type_for_alias(self.arrow_alias)


class List(NamedTuple):
    item: Type

    @property
    def sql(self) -> str:
        return f"{self.item.sql}[]"

    def arrow(self) -> pa.DataType:
        import pyarrow as pa

        return pa.list_(self.item.arrow())


class Map(NamedTuple):
    key: Type
    value: Type

    @property
    def sql(self) -> str:
        return f"MAP({self.key.sql}, {self.value.sql})"

    def arrow(self) -> pa.DataType:
        import pyarrow as pa

        return pa.map_(self.key.arrow(), self.value.arrow())


class Struct:
    def __init__(self, **fields: Type) -> None:
        self.fields = fields

    @property
    def sql(self) -> str:
        return "STRUCT({})".format(", ".join(f'"{name}" {kind.sql}' for name, kind in self.fields.items()))

    def arrow(self) -> pa.DataType:
        import pyarrow as pa

        return pa.struct({name: kind.arrow() for name, kind in self.fields.items()})


Type = Scalar | List | Map | Struct

BIGINT = Scalar("BIGINT", "int64")
UBIGINT = Scalar("UBIGINT", "uint64")
DOUBLE = Scalar("DOUBLE", "float64")
BOOLEAN = Scalar("BOOLEAN", "bool")
VARCHAR = Scalar("VARCHAR", "string")
BLOB = Scalar("BLOB", "binary")
TIMESTAMP = Scalar("TIMESTAMP", "timestamp[us]")
SHAPE = List(BIGINT)


class Column(NamedTuple):
    name: str
    type: Type
    doc: str
    ascending: bool = False
    """Neighbouring rows hold close values that rarely repeat, such as times: Parquet stores the differences."""


RUN = Column("run", VARCHAR, "The run's name.")
RUN_ID = Column("run_id", VARCHAR, "The ingestion that wrote the run; it changes when the run is replaced.")
NODE_ID = Column("node_id", BIGINT, "The node, as in `nodes`; unique only within a run.")
NODE_ID_IN_ORDER = NODE_ID._replace(ascending=True)
STEP = Column("step", BIGINT, "The step's number.")


class Table:
    """A table of the lake. Every one starts with `run` and `run_id`, and all columns are nullable."""

    def __init__(self, name: str, doc: str, *columns: Column, sorted_by: str | None = None) -> None:
        self.name = name
        self.doc = doc
        self.columns = (RUN, RUN_ID, *columns)
        self.sorted_by = sorted_by
        """A time by which each row group is sorted, which halves the bytes that it takes."""

    @cache  # noqa: B019  (tables live as long as the process)
    def arrow(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema({column.name: column.type.arrow() for column in self.columns})
