"""The rules that the files of `sql/` keep to."""

import re
from collections import Counter

import pytest

from proflake._engine import catalog
from proflake._schema import TABLES

FILES = {path: file for path, file in catalog.sql_files().items() if file.definitions}


def without_comments(sql):
    return re.sub(r"--[^\n]*|('[^']*')", lambda match: match[1] or "", sql)


def test_no_name_is_defined_twice():
    counts = Counter([*TABLES, *(name for file in FILES.values() for name in file.definitions)])
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize(
    "path", [path for path in catalog.sql_files() if not path.startswith(("staging/", "tfprof/", "macros/op_table"))]
)
def test_only_staging_knows_the_kinds_of_run(path):
    code = without_comments(re.sub(r"(?m)^COMMENT ON .*", "", (catalog.FOLDER / path).read_text()))
    kinds = r"profile|op_log|run_metadata|event_file|timeline|xspace|pytorch\w*|chrome\w*"
    assert re.findall(rf"'(?:{kinds})'|\bxspace_\w+|\b(?:timeline_records|node_stats|plane_index)\b", code) == []
