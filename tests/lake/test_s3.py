"""What is special to S3, on a real server. The `lake` fixture runs the other tests there too."""

import asyncio
import errno
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import faults
import pytest
import servers
from lakes import files_in, held, leftovers, put

import proflake
from proflake._lake import commit, layout, maintenance
from proflake._lake.storage import LostRaceError, UnansweredError, open_store

pytestmark = pytest.mark.services
RECORD = layout.record_path(layout.name_key("r"))


def changes_record(name, arguments):
    return name in ("PutObject", "DeleteObject") and arguments["Key"].endswith(RECORD)


def test_a_second_create_and_a_stale_swap_are_refused(s3_lake, inputs):
    store = open_store(s3_lake)
    store.swap("x", inputs["old"], None)
    stale = store.stat("x").version
    with pytest.raises(LostRaceError):
        store.swap("x", inputs["rival"], None)
    store.swap("x", inputs["new"], stale)
    with pytest.raises(LostRaceError):
        store.swap("x", inputs["rival"], stale)
    with pytest.raises(LostRaceError):
        store.remove("x", stale)
    with pytest.raises(LostRaceError):
        store.swap("absent", inputs["rival"], stale)
    assert store.read(["x", "absent"]) == {"x": (inputs["new"].read_bytes(), store.stat("x").version)}


@pytest.mark.parametrize("header", ["IfNoneMatch", "IfMatch"])
def test_a_store_that_ignores_a_condition_is_refused(s3_lake, inputs, monkeypatch, header):
    async def without_condition(send, name, arguments):
        arguments.pop(header, None)
        return await send()

    faults.intercept_s3(monkeypatch, without_condition)
    with pytest.raises(proflake.IngestError, match="ignores conditional writes"):
        put(s3_lake, inputs["old"])
    assert not files_in(s3_lake)


@pytest.mark.parametrize("change", ["ingest", "replace", "drop"])
def test_a_commit_whose_reply_is_lost_is_a_success_and_is_not_sent_again(s3_lake, inputs, monkeypatch, change):
    put(s3_lake, inputs["old"], "other" if change == "ingest" else "r")
    sent = []

    async def lose_reply(send, name, arguments):
        reply = await send()
        if changes_record(name, arguments):
            sent.append(name)
            raise TimeoutError
        return reply

    faults.intercept_s3(monkeypatch, lose_reply)
    proflake.drop(s3_lake, "r") if change == "drop" else put(s3_lake, inputs["new"], replace=True)
    assert len(sent) == 1
    assert held(s3_lake).get("r") == (None if change == "drop" else "new")
    assert not leftovers(s3_lake)


@pytest.fixture
def scripted(s3_server, monkeypatch):
    """A store whose server sends each of some replies in turn and hangs up, and the requests that it got."""
    from fsspec.config import conf

    replies, requests = [], []

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            requests.append(self.command)
            self.wfile.write(replies.pop(0) if replies else b"")

        do_GET = do_PUT = do_DELETE = reply

    with HTTPServer((servers.LOOPBACK, 0), Handler) as server:
        monkeypatch.setitem(conf, "s3", {"endpoint_url": f"http://{servers.LOOPBACK}:{server.server_port}"})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield open_store("s3://bucket/lake"), replies, requests
        server.shutdown()


@pytest.mark.parametrize("reply", [b"", b"HTTP/1.0 503 Slow Down\r\n\r\n"])
def test_no_layer_of_the_client_sends_a_commit_again(scripted, inputs, reply):
    store, replies, requests = scripted
    replies += [reply] * 2
    with pytest.raises(UnansweredError):
        store.swap("x", inputs["old"], None)
    with pytest.raises(UnansweredError):
        store.remove("x", '"v"')
    assert requests == ["PUT", "DELETE"]


def test_a_read_that_is_cut_short_is_tried_again(scripted):
    store, replies, _ = scripted
    whole = b'HTTP/1.0 200 OK\r\nETag: "v"\r\nContent-Length: 5\r\n\r\nwhole'
    replies += [whole[:-1], whole, *[whole[:-1]] * 3]
    assert store.read(["x"]) == {"x": (b"whole", '"v"')}
    with pytest.raises(OSError, match="not complete"):
        store.read(["x"])


def test_a_drop_spares_a_run_that_is_added_just_after_it(s3_lake, inputs, monkeypatch):
    put(s3_lake, inputs["old"])
    waiting = [inputs["new"]]

    async def add_after_removal(send, name, arguments):
        reply = await send()
        if changes_record(name, arguments) and waiting:
            await asyncio.to_thread(put, s3_lake, waiting.pop())
        return reply

    faults.intercept_s3(monkeypatch, add_after_removal)
    proflake.drop(s3_lake, "r")
    assert held(s3_lake) == {"r": "new"}
    assert not leftovers(s3_lake)


def test_a_commit_that_lands_after_its_writer_gave_up_is_whole(s3_lake, s3_server, inputs):
    put(s3_lake, inputs["old"])
    delayed = []

    async def delay(send, name, arguments):
        if changes_record(name, arguments):
            delayed.append(arguments)
            raise TimeoutError
        return await send()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(proflake.IngestError, match="did not confirm"):
        faults.intercept_s3(patch, delay)
        put(s3_lake, inputs["new"], replace=True)
    assert held(s3_lake) == {"r": "old"}
    s3_server.call_s3("put_object", **delayed[0])
    assert held(s3_lake) == {"r": "new"}
    assert proflake.verify(s3_lake) == []


def test_nothing_is_deleted_while_the_record_cannot_be_read_again(s3_lake, inputs):
    put(s3_lake, inputs["old"])
    before, is_down = files_in(s3_lake), []

    async def go_down_at_commit(send, name, arguments):
        if not is_down or name != "GetObject":
            reply = await send()
            if not changes_record(name, arguments):
                return reply
            is_down.append(True)
        raise OSError(errno.ENETDOWN, "the network is down")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(proflake.IngestError, match="network is down"):
        faults.intercept_s3(patch, go_down_at_commit)
        put(s3_lake, inputs["new"], replace=True)
    assert before < files_in(s3_lake)
    assert held(s3_lake) == {"r": "new"}


def test_files_over_an_hour_old_are_not_committed(s3_lake, inputs, monkeypatch):
    monkeypatch.setattr(commit, "time", SimpleNamespace(time=iter([0, 3601]).__next__))
    with pytest.raises(proflake.IngestError, match="over an hour"):
        put(s3_lake, inputs["old"])
    assert held(s3_lake) == {}
    assert not leftovers(s3_lake)


def test_vacuum_spares_a_days_files_and_pages_through_listings(cli, s3_lake, s3_server, inputs, monkeypatch):
    put(s3_lake, inputs["old"])
    orphans = sorted(layout.table_path("nodes", layout.new_run_id("r")) for _ in range(1001))
    s3_server.pipe({f"{s3_lake}/{path}": b"x" for path in [*orphans, "nodes/mine.parquet"]})
    assert "safe only while nothing writes" in cli("vacuum", s3_lake, "--older-than", "30m").err
    for hours, deleted in [(23, []), (25, orphans)]:
        monkeypatch.setattr(maintenance, "time", SimpleNamespace(time=lambda hours=hours: time.time() + hours * 3600))
        assert proflake.vacuum(s3_lake) == deleted
    assert leftovers(s3_lake) == {"nodes/mine.parquet"}


def test_inputs_and_the_lake_may_both_be_there(cli, s3_lake, s3_server, inputs):
    logs = f"{s3_lake}-logs"
    s3_server.pipe({f"{logs}/model=m/{name}.pb": path.read_bytes() for name, path in inputs.items()})
    assert cli("ingest", s3_lake, logs, "--jobs", "2").err == "proflake: 3 runs added\n"
    assert cli("ingest", f"{s3_lake}/", f"{logs}/*/*.pb").err == "proflake: 3 runs unchanged\n"
    assert held(s3_lake) == {f"{logs}/model=m/{name}.pb": name for name in inputs}
    assert "new1" in cli("scope", s3_lake, "--run", f"{logs}/model=m/new.pb", "--select", "micros").out
    assert "holds other things" in cli("ingest", logs, inputs["old"]).err

    s3_server.pipe(f"{s3_lake}/{max(path for path in files_in(s3_lake) if path.startswith('nodes/'))}", b"damage")
    assert [problem.problem[:16] for problem in proflake.verify(s3_lake)] == ["damaged: 6 bytes"]


def test_a_url_is_normalised_and_needs_a_bucket(cli, s3_lake, inputs):
    put(f"{s3_lake}//a/./b/", inputs["old"])
    assert held(f"{s3_lake}//a/./b/") == held(f"{s3_lake}/a/b") == {"r": "old"}
    assert cli("verify", "s3://").err == "proflake: s3://: names no bucket\n"


def test_workers_get_what_the_caller_told_fsspec(s3_lake, inputs, monkeypatch):
    from fsspec.config import conf

    monkeypatch.setitem(conf, "s3", {"key": servers.KEY, "secret": servers.SECRET})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert [outcome.status for outcome in proflake.ingest(s3_lake, inputs.values(), jobs=2)] == ["added"] * 3


@pytest.mark.parametrize("command", ["ingest", "verify"])
def test_a_missing_bucket_gets_one_line(cli, s3_server, inputs, command):
    result = cli(command, "s3://absent/lake", *[inputs["old"]] * (command == "ingest"))
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "s3://absent/lake" in result.err
