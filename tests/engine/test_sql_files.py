"""The rules that the files of `sql/` keep to, above all that each reads only what its tier may."""

import re
from collections import Counter

import pytest

from proflake._engine import catalog
from proflake._engine.tokens import names_read, tokens_of
from proflake._importers.registry import KINDS
from proflake._schema import TABLES

FILES = catalog.sql_files()
PAGE_QUERIES = [path for path in FILES if path.startswith("answers/report/")]
# These mean the same for every format that fills them. Any other table is read by staging, or by tfprof's rules.
COMMON_TABLES = {"runs", "nodes", "edges", "attrs", "traces", "trees", "execs", "signatures", "weights", "accelerators"}
COMMON_TABLES |= {"compile_phases", "instructions", "programs", "planned_buffers"}


def tier_of(path):
    return path.partition("/")[0]


def defined_in(*tiers):
    return {name for path, file in FILES.items() if tier_of(path) in tiers for name in file.definitions}


# A macro that takes a run's name checks it with these, which read `runs` only to word an error.
ARGUMENT_CHECKS = set(FILES["answers/runs.sql"].definitions)
MAY_USE = {
    "macros": defined_in("macros"),
    "empty_forms.sql": set(),
    "staging": {*TABLES, *defined_in("macros", "staging")},
    "facts": COMMON_TABLES | defined_in("macros", "staging", "facts") | ARGUMENT_CHECKS,
    "answers": {"runs", *catalog.summarized(), *defined_in("macros", "answers")},
    # tfprof's rules depend on the format that it was given, so they read any table. No other tier reads their views.
    "tfprof": {*TABLES, *defined_in("macros", "staging", "facts", "tfprof"), *ARGUMENT_CHECKS},
}
MAY_USE["answers"] -= defined_in("tfprof")


def code_of(path):
    """The file's SQL without comments."""
    if path in PAGE_QUERIES:
        return re.sub(r"(?m)^ *--.*", "", (catalog.FOLDER / path).read_text())
    return "\n".join(map(catalog.one_line, FILES[path].definitions))


def used_by(path):
    if path in PAGE_QUERIES:
        return set(catalog.known(names_read(tokens_of(code_of(path)))))
    return {used for name in FILES[path].definitions for used in catalog.uses(name)}


def test_no_name_is_defined_twice():
    counts = Counter([*TABLES, *(name for file in FILES.values() for name in file.definitions)])
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize("path", FILES)
def test_a_file_reads_only_what_its_tier_may(path):
    assert used_by(path) - MAY_USE[tier_of(path)] == set()


def test_every_query_of_the_page_is_seen_to_read_something():
    assert len(PAGE_QUERIES) > 20
    assert [path for path in PAGE_QUERIES if not used_by(path)] == []


@pytest.mark.parametrize("path", [path for path in FILES if tier_of(path) in ("facts", "answers")])
def test_only_staging_names_a_kind_of_run(path):
    assert re.findall(rf"'(?:{'|'.join(KINDS)})'|\bplane_index\b", code_of(path)) == []


def test_only_facts_are_stored_and_only_answers_compare_runs():
    assert set(catalog.summarized()) <= defined_in("facts", "tfprof")
    assert {"host_lags"} <= set(catalog.comparing_runs()) <= defined_in("answers")
