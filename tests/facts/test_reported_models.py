"""The cases of data/reported, which follow public bug reports. expected.json has each one's query and right answer."""

import json
import warnings

import duckdb
import pytest

import proflake
from builders import DATA

FOLDER = DATA / "reported"
CASES = json.loads((FOLDER / "expected.json").read_text())
VIEWS = ("flops", "steps", "model_stats")


def is_slow(case):
    """Whether it is one of the further forms of a layer, beside its SavedModel and its frozen graph."""
    return case["null_ok"] and not case["input"].startswith("captured_einsum")


def right_answer(name):
    """A traced function's graph lacks its variables' shapes, and a ProfileProto those of the ops in a loop."""
    cannot_tell = CASES[name]["input"].endswith("concrete.pb") or name in ("lstm.profile", "gru.profile")
    return [(None if cannot_tell else CASES[name]["right"],)]


def answers_to(cases, lake):
    """Work the views out once for all cases. Each case's query then sees only the rows of its own run."""
    with warnings.catch_warnings(action="ignore"):
        for path in {case["input"] for case in cases.values()}:
            proflake.ingest(lake, FOLDER / path, run=path)
    database = duckdb.connect()
    with proflake.open(lake) as opened:
        for view in VIEWS:
            database.register(f"all_{view}", opened.sql(f"FROM {view}").to_arrow_table())
    own_rows = "WITH " + ", ".join(f"{view} AS (FROM all_{view} WHERE run = $1)" for view in VIEWS)
    return {
        name: database.execute(f"{own_rows} {case['query']}", [case["input"]]).fetchall()
        for name, case in cases.items()
    }


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    cases = {name: case for name, case in CASES.items() if not is_slow(case)}
    return answers_to(cases, tmp_path_factory.mktemp("reported"))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not is_slow(case)])
def test_a_file_gives_the_right_figure_or_none_if_it_cannot_tell(answers, name):
    assert answers[name] == right_answer(name)


@pytest.mark.slow
def test_the_other_forms_of_each_layer(tmp_path):
    cases = {name: case for name, case in CASES.items() if is_slow(case)}
    assert answers_to(cases, tmp_path) == {name: right_answer(name) for name in cases}


def test_a_wrapped_count_in_an_old_profile_costs_a_warning():
    with pytest.warns(UserWarning, match="1 negative float_ops.*Conv2D"):
        nodes = proflake.flatten(FOLDER / "overflow/profile_0")["nodes"]
    assert set(nodes["float_ops"].to_pylist()) == {0}
