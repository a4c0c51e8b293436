"""The report in headless Chromium."""

import shutil

import pytest

import proflake
from builders import DATA, node, profile, save
from proflake._cli.main import main

pytestmark = pytest.mark.services

MARKUP = "</script><img src=x>"
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]
STACK = ["train.py:1:main"]


def network(slowdown=1):
    return profile(
        node("enc/a", "MatMul", micros=[300 * slowdown] * 12, bytes=10, stack=[*STACK, "model.py:5:encode"]),
        node("enc/b", "Relu", micros=[100] * 12, bytes=5000, stack=[*STACK, "model.py:6:encode"]),
        node("dec/c", "Conv2D", micros=[1600] * 12, bytes=200, stack=[*STACK, "model.py:9:decode"]),
    )


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    hostile = profile(node(MARKUP, f"<b>{MARKUP}", micros=[500, 500], stack=[f"<!--<script>:1:{MARKUP[9:]}"]))
    untimed = profile(node("w", "VariableV2", shape=[4, 5]))
    runs = {"net": network(), "it's $run": network(2), MARKUP: hostile, "untimed": untimed, "idle": profile(node("a"))}
    for index, (name, proto) in enumerate(runs.items()):
        proflake.ingest(folder / "lake", [save(folder / f"{index}.pb", proto)], run=name, tags={"note": MARKUP})
    return folder / "lake"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Make a report and open it. The test fails if the page logs anything, or asks for anything but itself."""
    page, path, trouble = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_report(*words):
        assert main(["report", *map(str, words), "--output", str(path)]) == 0
        page.goto(path.as_uri())
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return page

    yield open_report
    page.close()
    assert trouble == []


def button(page, panel, name):
    return page.locator(f"#{panel}").get_by_role("button", name=name, exact=True)


def widths(page):
    """Each box of the flame graph, in percent of the graph's width."""
    script = (
        "(all) => all.map((box) => [box.ariaLabel, Math.round(100 * box.offsetWidth / box.parentNode.offsetWidth)])"
    )
    return dict(page.locator(".flame button").evaluate_all(script))


def first_column(page, panel):
    return page.locator(f"#{panel} tbody td:first-child").all_inner_texts()


def test_the_flame_graph_zooms(visit, lake):
    page = visit(lake, "--run", "net")
    whole = {"all": 100, "dec": 80, "dec/c": 80, "enc": 20, "enc/a": 15, "enc/b": 5}
    assert widths(page) == whole
    button(page, "flame", "enc").click()
    assert widths(page) == {"all": 100, "enc": 100, "enc/a": 75, "enc/b": 25}
    button(page, "flame", "Reset zoom").click()
    assert widths(page) == whole

    button(page, "flame", "Allocated").click()
    assert widths(page)["enc/b"] == 96
    button(page, "flame", "Time").click()
    button(page, "flame", "By code").click()
    assert widths(page)["model.py:9:decode"] == 80


def test_the_op_table_sorts_and_filters(visit, lake):
    page = visit(lake, "--run", "net")
    assert first_column(page, "ops") == ["Conv2D", "MatMul", "Relu"]
    page.locator("#ops th", has_text="Allocated").get_by_role("button").click()
    assert first_column(page, "ops") == ["Relu", "Conv2D", "MatMul"]  # by value: 5 kB is more than 200 B
    page.locator("#ops th", has_text="Allocated").get_by_role("button").click()
    assert first_column(page, "ops") == ["MatMul", "Conv2D", "Relu"]
    button(page, "ops", "Relu").click()
    assert first_column(page, "ops") == ["enc/b"]


def test_markup_in_names_shows_as_text(visit, lake):
    page = visit(lake, "--run", MARKUP, "--base", "net")
    assert page.locator("h1").inner_text() == MARKUP
    assert f"<b>{MARKUP}" in first_column(page, "diff")
    button(page, "ops", "By node").click()
    assert first_column(page, "ops") == [MARKUP]
    button(page, "flame", MARKUP).hover()
    assert page.locator("#tip b").inner_text() == MARKUP
    button(page, "flame", "By code").click()
    assert "<!--<script>:1:<img src=x>" in widths(page)
    assert page.locator("img").count() == 0


def test_the_diff_names_the_regression(visit, lake):
    page = visit(lake, "--run", "it's $run", "--base", "net")
    assert "beyond noise: the step, MatMul." in page.locator("#diff").inner_text()
    assert first_column(page, "diff") == ["MatMul"]


def test_each_panel_shows_sql_that_gives_its_rows(visit, lake):
    page = visit(lake, "--run", "it's $run", "--base", "net")
    filled = {answer["sql"]: answer["rows"] for answer in page.evaluate("Object.values(answers)")}
    assert page.locator("section").count() == 7
    with proflake.open(lake) as opened:
        for section in page.locator("section").all():
            section.get_by_text("SQL", exact=True).click()
            queries = section.locator(".sql pre").all_inner_texts()
            assert queries
            for query in queries:
                # The last digit of a sum depends on the order in which threads add it up.
                again = [
                    [pytest.approx(value) if isinstance(value, float) else value for value in row]
                    for row in opened.sql(query).fetchall()
                ]
                assert again == filled[query], query


@pytest.mark.parametrize(("run", "boxes"), [("untimed", {"all": 100, "w": 100}), ("idle", {})])
def test_panels_say_why_they_are_empty(visit, lake, run, boxes):
    page = visit(lake, "--run", run)
    assert "no timings" in page.locator("#steps").inner_text()
    assert "no allocation records" in page.locator("#memory").inner_text()
    assert widths(page) == boxes


@pytest.mark.parametrize(
    "name", ["transformer.pb.gz", "xspace/tf2-five-steps.xplane.pb", "xspace/jax-three-steps.xplane.pb"]
)
def test_recorded_runs_fill_their_panels(visit, name):
    page = visit(DATA / name)
    assert len(widths(page)) > 2
    assert first_column(page, "ops")
    page.locator("#steps svg").hover()
    assert page.locator("#tip b").inner_text().startswith("Step ")


def test_the_memory_curve_and_its_holders(visit):
    page = visit(DATA / "wrong-in-tfprof" / "matmul-chain")
    page.locator("#memory svg").hover()
    assert page.locator("#tip").inner_text().startswith("At ")
    assert page.locator("#memory svg").get_by_text("peak ").count() == 1
    assert first_column(page, "memory")
