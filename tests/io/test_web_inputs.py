"""Inputs on a web server, whose URLs hold a password or a signature that must be used and never kept or shown."""

import base64
import gzip
from urllib.parse import unquote

import pytest

from bucket import Handler, serving
from builders import DATA, rows

pytest.importorskip("aiohttp")

CAPTURE = gzip.decompress((DATA / "today" / "jax-mlp_slow_input.xplane.pb.gz").read_bytes())
USER = "SECRETuser:SECRET=p@ss@"
QUERY = "?key=SECRET1/x=SECRET2&sig=SECRET3/SECRET4#SECRET5"


class Site(Handler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path == "/moved.xplane.pb":
            return self._reply(302, b"", {"Location": "/refused?sig=SECRET6"})
        if path == "/profile":
            return self._reply(200, (DATA / unquote(query).removeprefix("name=")).read_bytes(), {"ETag": '"1"'})
        login = "Basic " + base64.b64encode(USER[:-1].encode()).decode()
        if "SECRET4" not in query or self.headers["Authorization"] != login:
            return self._reply(403, b"")
        if path == "/encoded.xplane.pb":
            return self._reply(200, gzip.compress(CAPTURE), {"Content-Encoding": "gzip"})
        data = b"<html>" if path == "/page.xplane.pb" else CAPTURE
        first, last = map(int, self.headers.get("Range", f"bytes=0-{len(data) - 1}")[6:].split("-"))
        return self._reply(206 if "Range" in self.headers else 200, data[first : last + 1])

    do_HEAD = do_GET


@pytest.fixture(scope="module")
def host():
    with serving(Site) as (server, _):
        yield f"127.0.0.1:{server.server_port}"


def test_a_signed_url_is_fetched_whole_and_named_without_its_secrets(cli, host, tmp_path):
    url, name = f"http://{USER}{host}/lr=2/h.xplane.pb{QUERY}", f"http://{host}/lr=2/h.xplane.pb"
    lake, page = tmp_path / "lake", tmp_path / "page.html"
    results = [
        cli("ingest", lake, url, "--tags-from", "http://{site}/*/{file}", "--format", "json"),
        cli("ingest", lake, url.replace("SECRET3", "SECRET7"), "--tags-from", "http://{site}/*/{file}"),
        cli("summary", url),
        cli("report", url, "-o", page),
    ]
    assert [result.status for result in results] == [0] * 4
    ((run, tags, location),) = rows(lake, "SELECT run, tags, sources[1].location FROM runs")
    del tags["host"]
    assert (run, location) == (name, name)
    assert tags == {"lr": "2", "capture": f"http://{host}/lr=2", "site": host, "file": "h.xplane.pb"}
    shown = [page.read_text(), str(rows(lake, "FROM runs")), *(result.out + result.err for result in results)]
    assert [text for text in shown if "SECRET" in text] == []


@pytest.mark.parametrize(
    "url",
    [
        f"http://{USER}HOST/page.xplane.pb{QUERY}",
        f"http://{USER}HOST/expired.xplane.pb?sig=SECRET",
        f"http://{USER}HOST/moved.xplane.pb",
        "http://me:SECRET/SECRET@HOST/a.xplane.pb",
        f"zip://a.xplane.pb::http://{USER}HOST/page.xplane.pb{QUERY}",
        f"simplecache::http://{USER}HOST/a.xplane.pb{QUERY}",
    ],
)
def test_an_error_names_the_url_without_its_secrets(cli, host, tmp_path, url):
    for command in (["ingest", tmp_path, "--format", "json"], ["summary"]):
        result = cli(*command, url.replace("HOST", host))
        assert result.status == 1 and host in result.out + result.err
        assert "SECRET" not in result.out + result.err


def test_urls_that_differ_only_in_their_query_are_not_taken_for_one_file(cli, host, tmp_path):
    first, second = (f"http://{host}/profile?name={name}" for name in ("mlp.pb", "lstm.pb.gz"))
    together = cli("ingest", tmp_path, first, second)
    assert together.status == 1 and "its own --run" in together.err
    assert [cli("ingest", tmp_path, url).status for url in (first, second)] == [0, 1]
    assert cli("ingest", tmp_path, second, "--run", "second").status == 0
    assert rows(tmp_path, "SELECT count(DISTINCT sources[1].sha256) FROM runs") == [(2,)]
    assert cli("diff", first, second).status in (1, 2)


def test_a_reply_with_a_content_encoding_is_read(cli, host, tmp_path):
    assert cli("ingest", tmp_path, f"http://{USER}{host}/encoded.xplane.pb{QUERY}").err.count("failed") == 0
    assert rows(tmp_path, "SELECT sources[1].bytes FROM runs") == [(len(CAPTURE),)]
