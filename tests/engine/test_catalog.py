"""How the engine reads the files of `sql/`, held to DuckDB's own reading."""

import pytest

from proflake._engine import catalog
from proflake._engine.tokens import names_read, tokens_of
from proflake._schema import TABLES


def test_a_definition_on_one_line_has_the_tokens_that_it_has_in_its_file():
    def words(sql):
        return [token.word for token in tokens_of(sql)]

    defined = [name for name in catalog.names() if name not in TABLES]
    assert [name for name in defined if words(catalog.one_line(name)) != words(catalog.definition(name))] == []


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("SELECT run, steps, 'FROM nodes' AS flops FROM runs ORDER BY run, steps -- FROM events", ["runs"]),
        (
            'from (select 1, steps) a, main."Nodes" n JOIN (execs JOIN edges ON true) ON true',
            ["edges", "execs", "nodes"],
        ),
        ("PIVOT steps ON step USING max(flops)", ["steps"]),
        ("SELECT _listed([steps, flops]) FROM diff ('a', 'b')", ["_listed(", "diff("]),
    ],
)
def test_a_name_counts_as_read_only_where_a_table_can_stand(sql, names):
    assert catalog.known(names_read(tokens_of(sql))) == names
