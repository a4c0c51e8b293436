"""The manual tells the truth: its links lead somewhere, and it misses no command, name or column."""

import re

import pytest

import compile_protos
import proflake
import schema_reference
from manual import PAGES, ROOT
from proflake._cli.main import parser


def test_the_readme_names_every_page_and_the_reference_every_command_and_public_name():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
    commands = re.findall(r"^    (\S+)", parser().format_help(), re.MULTILINE)
    assert len(commands) > 10
    names = [name for name in (*commands, *proflake.__all__, *vars(proflake.Lake)) if not name.startswith("_")]
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in names if not re.search(rf"`{name}[`(]", reference)] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], file


def test_every_public_name_is_explained_and_the_reference_is_current():
    relations, macros = schema_reference.catalog()
    unexplained = [name for name, comment, _ in relations if not comment]
    unexplained += [f"{name}.{column[0]}" for name, _, columns in relations for column in columns if not column[2]]
    unexplained += [name for name, _, comment in macros if not comment]
    assert unexplained == []
    assert [name for name, _, columns in relations if [column[0] for column in columns[:2]] != ["run", "run_id"]] == []
    assert [name for name, _, columns in relations if any("HUGEINT" in column[1] for column in columns)] == []
    assert schema_reference.page(relations, macros) == schema_reference.PAGE.read_text(), "run `make docs`"


@pytest.mark.parametrize("proto", compile_protos.PROTOS, ids=lambda proto: proto.name)
def test_the_compiled_protos_are_current(proto, tmp_path):
    compile_protos.compile_proto(proto, fresh := tmp_path / "fresh")
    assert fresh.read_bytes() == proto.with_suffix(".binpb").read_bytes(), "run `make protos`"
