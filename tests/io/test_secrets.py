"""No password or signature of a URL is stored or shown."""

import duckdb
import pytest

from proflake._io.secrets import PATTERNS, REPLACEMENT, tags_without_secrets, without_secrets

CLEANED = {
    "http://me:pw@host/a.json": "http://host/a.json",
    "HTTPS://TOKEN@host:8443/a.json#key": "HTTPS://host:8443/a.json",
    "http://me:p@w@host/model@v2/a.json": "http://host/model@v2/a.json",
    "http://me:p/w@host/a.json": "http://host/a.json",
    "http://me:p#w?@host/a.json?x=1": "http://host/a.json",
    "http://me:my pw@[::1]:80/my logs/a.json?rscd=attachment; name=a&sig=c/d@e": "http://[::1]:80/my logs/a.json",
    "https://host?mail=a@b&sig=c": "https://host",
    "sftp://me:1234@host/a?.pb": "sftp://host/a?.pb",
    "s3://KEY:se/cr+et@bucket/lake": "s3://bucket/lake",
    "az://container/lake?sv=1&sig=c%2Fd": "az://container/lake",
    "simplecache::https://me:pw@host/a?sig=c": "simplecache::https://host/a",
    "zip://a@2.json::https://me:pw@host/b.zip?sig=c": "zip://a@2.json::https://host/b.zip",
    "zip://a.json::https:/me:pw@host/b.zip?sig=c": "zip://a.json::https:/host/b.zip",
    "nightly/http://me:pw@host/a.json?sig=c": "nightly/http://host/a.json",
    "http://me:pw@a/b?sig=c: 403, url='https://d/e?n=''f&sig=g'\nhttp://h/i?j": "http://a/b: 403, url='https://d/e'\nhttp://h/i",
}
KEPT = [
    "logs/what?/a#1.pb",
    "logs/me:pw@host/a.pb",
    "file:///logs/a:b@c/d?e=f",
    "s3://bucket/a?b=c/d#e@f",
    "gs://bucket/at=12:30/me@corp/a.pb",
    "abfs://container@account.dfs.core.windows.net/a.pb",
    "github://org:repo@main/a.pb",
    "http://host:8000/model@v2/a.json",
    "http://host/a.json: an HTML page; did a download fail?",
]


@pytest.mark.parametrize(("text", "expected"), [*CLEANED.items(), *zip(KEPT, KEPT, strict=True)])
def test_python_and_duckdb_take_out_the_secrets_and_nothing_else(text, expected):
    assert without_secrets(text) == without_secrets(expected) == expected
    for pattern in PATTERNS:
        (text,) = (
            duckdb.connect().execute("SELECT regexp_replace(?, ?, ?, 'g')", [text, pattern, REPLACEMENT]).fetchone()
        )
    assert text == expected


def test_the_tags_that_old_releases_cut_out_of_a_secret_are_left_out():
    url = "http://me:p=w@host/lr=2/a.trace.json?key=K/2026/s3&sig=c%2Bd/tail"
    from_the_path = {"lr": "2", "me:p": "w@host", "a.trace.json?key": "K", "s3&sig": "c+d", "host": "tail"}
    others = {"world_size": "2", "sig": "mine", "note": "why?"}
    tags = from_the_path | others | {"capture": url.rpartition("/")[0]}
    assert tags_without_secrets(tags, [url]) == others | {"lr": "2", "capture": "http://host/lr=2/a.trace.json"}
    assert tags_without_secrets({"host": "a.json?sig=c%2Bd"}, ["http://host/a.json?sig=c%2Bd"]) == {}
    assert tags_without_secrets({"a?b": "c"}, ["s3://bucket/a?b=c"]) == {"a?b": "c"}
