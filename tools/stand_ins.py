"""Running proflake's SQL on made-up rows, for tools that need more runs than could be ingested in good time."""

from proflake._engine import catalog
from proflake._schema import TABLES


def create(connection, macros, stand_ins, kind="VIEW"):
    """Create the `macros` in a plain DuckDB, with all that they read.

    `stand_ins` has queries that take the place of some tables and views. A table's other columns are NULL, and other
    tables are empty. With the `kind` TABLE, each view is computed once, here.
    """
    for name in catalog.needed([f"{macro}(" for macro in macros], stand_ins):
        if catalog.is_macro(name):
            connection.execute(catalog.definition(name))
            continue
        if name in TABLES:
            columns = ", ".join(f'NULL::{column.type.sql} AS "{column.name}"' for column in TABLES[name].columns)
            query = f"SELECT {columns} WHERE false"
            if name in stand_ins:
                query += f" UNION ALL BY NAME ({stand_ins[name]})"
        else:
            query = stand_ins.get(name) or catalog.view_query(name)
        connection.execute(f"CREATE {kind} {name} AS {query}")


def rows(connection, query, parameters):
    result = connection.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
