from proflake._schema.model import Table

TABLES: tuple[Table, ...] = ()
