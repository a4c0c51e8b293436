"""`proflake sql`, `runs` and `export-sql`, and reading a lake without proflake."""

import csv
import io
import shutil

import duckdb
import pandas
import pytest

import proflake
from builders import node, profile, save
from proflake._render.rows import write_rows

NASTY = '=cmd|"\x1b[2J\n'


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's [odd]") / "run=x"
    nodes = node("a/b", "Add", micros=[3], stack=["f.py:1:f"]), node(NASTY, "Mul", micros=[4])
    proflake.ingest(folder / "lake", save(folder / "p.pb", profile(*nodes)), run="one", tags={"k": "v"})
    return folder / "lake"


def test_table(cli, lake):
    assert cli("sql", lake, "SELECT name, exec_micros AS us, parent_position FROM tfprof_op ORDER BY position").out == (
        "name         us  parent_position\n"
        "-----------  --  ---------------\n"
        "_TFProfRoot   0             NULL\n"
        "Add           3                0\n"
        "Mul           4                1\n"
    )


def test_json_has_numbers_as_numbers(cli, lake):
    query = "SELECT sum(exec_micros) AS n, 1.5 AS d, 'nan'::DOUBLE AS nan, list(step) AS l, 2 AS n FROM execs"
    assert cli("sql", lake, "--format", "json", query).json == [{"n": 7, "d": 1.5, "nan": None, "l": [0, 0], "n_": 2}]
    assert cli("sql", lake, "FROM nodes WHERE false", "--format", "json").json == []


def test_names_stay_text(cli, lake):
    query = "SELECT name, -1 AS n FROM nodes WHERE op = 'Mul'"
    assert cli("sql", lake, query).out.splitlines()[2] == r'=cmd|"\x1b[2J\n  -1'
    assert list(csv.reader(io.StringIO(cli("sql", lake, query, "--format", "csv").out)))[1] == ["'" + NASTY, "-1"]
    assert cli("sql", lake, query, "--format", "json").json[0]["name"] == NASTY
    assert "\x1b" not in cli("scope", lake).out
    assert cli("sql", lake, "SELECT 'a' || chr(13) || '=1' AS t", "--format", "csv").out == 't\n"a\r=1"\n'


@pytest.mark.parametrize("lead", ["", " ", "\n", "\r\n", " \t", "\xa0"])
def test_csv_guards_a_formula_after_blanks_and_line_breaks(lead):
    write_rows("csv", ["t"], [[f"{lead}{start}1"] for start in "=+-@a"], out := io.StringIO())
    cells = [row[0] for row in csv.reader(io.StringIO(out.getvalue(), newline=""))]
    assert cells[1:5] == [f"'{lead}{start}1" for start in "=+-@"]
    assert cells[5] == "'" * lead.startswith("\r") + f"{lead}a1"


def test_o_means_output(cli, lake, tmp_path):
    assert cli("sql", lake, "SELECT 1 AS n", "-o", tmp_path / "out.csv").status == 0
    assert cli("op", lake, "-o", tmp_path / "op.txt").status == 0
    assert [(tmp_path / name).read_text() for name in ("out.csv", "op.txt")] == ["n\n1\n", cli("op", lake).out]
    assert cli("op", lake, "-order_by=micros").status == 2


def test_parquet_keeps_sums_whole(cli, lake, tmp_path):
    query = "SELECT sum(exec_micros) + 9007199254740990 AS n FROM execs"
    cli("sql", lake, query, "--output", tmp_path / "out.parquet")
    piped = io.BytesIO(cli("sql", lake, query, "--format", "parquet").bytes)
    assert [pandas.read_parquet(file).n.tolist() for file in (tmp_path / "out.parquet", piped)] == [[2**53 + 5]] * 2


def test_a_query_that_fails_late_prints_no_rows(cli, lake):
    result = cli("sql", lake, "SELECT if(range = 200000, error('late'), range) FROM range(300000)", "--format", "csv")
    assert (result.status, result.out) == (1, "") and "late" in result.err


def test_a_failing_query_leaves_the_output_file_alone(cli, lake, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    assert cli("sql", lake, "SELECT error(name) FROM nodes", "--output", tmp_path / "out.csv").status == 1
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize(("query", "hint"), [("SELECT nme FROM nodes", '"name"'), ("FROM tfprof_scop", "tfprof_scope")])
def test_a_typo_gets_a_hint(cli, lake, query, hint):
    result = cli("sql", lake, query)
    assert (result.status, result.out) == (1, "") and hint in result.err


def test_query_from_standard_input_and_at_the_prompt(cli, lake, monkeypatch):
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        piped = io.BytesIO("SELECT count(*) AS é FROM nodes".encode(encoding))
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(piped))
        assert cli("sql", lake, "--format", "csv").out == "é\n2\n"
    typed = io.StringIO("SELECT nope;\nCREATE TABLE t AS\nSELECT 6 * 7 AS n;\nFROM t;\n")
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    result = cli("sql", lake)
    assert result.status == 0 and "nope" in result.err and "42" in result.out


def test_a_file_is_read_on_the_fly_and_nothing_stays(cli, lake, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert cli("sql", lake.parent / "p.pb", "SELECT count(*) AS n FROM execs", "--format", "json").json == [{"n": 2}]
    assert list(tmp_path.iterdir()) == []


def test_a_plan_keeps_its_lines(cli, lake):
    drawing = duckdb.connect().sql("EXPLAIN SELECT 1").fetchall()[0][1]
    assert cli("sql", lake, "EXPLAIN SELECT 1").out.splitlines()[2:] == [line.rstrip() for line in drawing.splitlines()]


def test_a_dash_is_standard_output(cli, lake):
    assert cli("sql", lake, "SELECT 1 AS n", "--format", "csv", "--output", "-").out == "n\n1\n"


def test_no_script_is_exported_for_a_path_that_duckdb_would_misread(cli, lake, tmp_path):
    result = cli("export-sql", shutil.copytree(lake, tmp_path / "back\\slash"))
    assert (result.status, result.out) == (1, "") and "backslash" in result.err


def test_runs(cli, lake):
    assert cli("runs", lake).out.splitlines()[2].split() == ["one", "profile", "1", "k=v", "run=x"]
    assert [(run["run"], run["steps"]) for run in cli("runs", lake, "--format", "json").json] == [("one", [0])]


def test_wrong_usage_is_status_2(cli, lake):
    assert [cli(*words).status for words in ([], ["sql"], ["sql", lake, "FROM runs", "--form", "csv"])] == [2, 2, 2]


def test_pandas_reads_a_table(lake):
    assert sorted(pandas.read_parquet(lake / "nodes").op) == ["Add", "Mul"]


@pytest.mark.slow
def test_the_exported_script_works_in_plain_duckdb(cli, lake):
    connection = duckdb.connect()
    connection.execute(cli("export-sql", lake).out)
    for view, total in (("scope", 7), ("graph", 7), ("op", 7), ("code", 3)):
        query = f"SELECT run, total_exec_micros FROM tfprof_{view} WHERE position = 0"
        assert connection.sql(query).fetchall() == [("one", total)]


def test_python_gives_relations_and_takes_parameters(lake):
    with proflake.open(lake) as opened:
        frame = opened.sql(
            "FROM tfprof_op($run, order_by := $by) ORDER BY position", {"run": "one", "by": "micros"}
        ).df()
    assert frame.name.tolist() == ["_TFProfRoot", "Mul", "Add"] and frame.total_exec_micros.dtype == "int64"
