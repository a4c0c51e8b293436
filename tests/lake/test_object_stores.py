"""What is special to object stores, on real servers. The `lake` fixture runs the other tests there too."""

import errno
import itertools
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest

import faults
import proflake
import servers
from lakes import download, files_in, held, leftovers, put, upload, vacuum_everything
from proflake._housekeeping import vacuum
from proflake._lake import commit, layout
from proflake._lake.layout import open_store
from proflake._lake.storage import LostRaceError

pytestmark = pytest.mark.services
RECORD = layout.record_path(layout.name_key("r"))


def changes_record(name, key):
    return name == "put" and key.endswith(RECORD)


def test_a_second_create_and_a_stale_swap_are_refused(cloud_lake, inputs):
    store = open_store(cloud_lake)
    store.swap("x", inputs["old"], None)
    stale = store.read(["x"])["x"]
    with pytest.raises(LostRaceError):
        store.swap("x", inputs["rival"], None)
    store.swap("x", inputs["new"], stale)
    with pytest.raises(LostRaceError):
        store.swap("x", inputs["rival"], stale)
    with pytest.raises(LostRaceError):
        store.swap("absent", inputs["rival"], stale)
    (blob,) = store.read(["x", "absent"]).values()
    assert (blob.data, blob.version) == (inputs["new"].read_bytes(), store.list("")["x"].version)


@pytest.mark.parametrize("ignored", [str, dict], ids=["create", "replace"])
def test_a_store_that_ignores_a_condition_is_refused(cloud_lake, inputs, monkeypatch, ignored):
    def without_condition(send, name, key, options):
        if isinstance(options.get("mode"), ignored):
            del options["mode"]
        return send()

    faults.intercept_requests(monkeypatch, without_condition)
    with pytest.raises(proflake.IngestError, match="ignores conditional writes"):
        put(cloud_lake, inputs["old"])
    assert not files_in(cloud_lake)


@pytest.mark.parametrize("change", ["ingest", "replace", "drop"])
@pytest.mark.parametrize("then", ["gives up", "sends it again"])
def test_a_commit_whose_reply_is_lost_is_a_success(cloud_lake, inputs, monkeypatch, change, then):
    put(cloud_lake, inputs["old"], "other" if change == "ingest" else "r")
    sent = []

    def lose_reply(send, name, key, options):
        reply = send()
        if changes_record(name, key):
            sent.append(name)
            if then == "gives up":
                raise TimeoutError
            return send()
        return reply

    faults.intercept_requests(monkeypatch, lose_reply)
    proflake.drop(cloud_lake, "r") if change == "drop" else put(cloud_lake, inputs["new"], replace=True)
    assert len(sent) == 1
    assert held(cloud_lake).get("r") == (None if change == "drop" else "new")
    assert not leftovers(cloud_lake)


def test_a_commit_that_arrives_again_after_a_drop_brings_nothing_back(cloud_lake, inputs, monkeypatch):
    """The first commit creates the record, and the second replaces a tombstone."""
    commits = []

    def remember(send, name, key, options):
        if changes_record(name, key):
            commits.append((options["mode"], options["file"].read_bytes()))
        return send()

    with pytest.MonkeyPatch.context() as patch:
        faults.intercept_requests(patch, remember)
        for _ in range(2):
            put(cloud_lake, inputs["old"])
            proflake.drop(cloud_lake, "r")
    assert len(commits) == 4
    for mode, data in commits:
        with pytest.raises(Exception, match=r"(?i)precondition|already exists"):
            upload(f"{cloud_lake}/{RECORD}", data, mode=mode)
    assert held(cloud_lake) == {}


def test_a_dropped_run_leaves_a_record_that_every_reader_takes_for_no_run(cloud_lake, inputs, tmp_path):
    put(cloud_lake, inputs["old"])
    put(cloud_lake, inputs["new"], "kept")
    proflake.drop(cloud_lake, "r")
    copy = download(cloud_lake, tmp_path / "copy")
    assert (copy / RECORD).exists()
    assert list(pd.read_parquet(copy / "runs").run) == ["kept"]
    for lake in (cloud_lake, str(copy)):
        assert held(lake) == {"kept": "new"}
        assert proflake.verify(lake) == []
        with pytest.raises(proflake.LakeError, match="no run named 'r'"):
            proflake.drop(lake, "r")
        assert put(lake, inputs["rival"]).status == "added"
    proflake.drop(cloud_lake, "r")
    assert proflake.vacuum(cloud_lake) == []
    assert vacuum_everything(cloud_lake) == [RECORD]


@pytest.fixture
def scripted(s3_server, monkeypatch):
    """A store whose server sends each of some replies in turn and hangs up, and the times of the requests."""
    replies, times = [], []

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            times.append(time.monotonic())
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.wfile.write(replies.pop(0))

        do_GET = do_PUT = reply

    with HTTPServer((servers.LOOPBACK, 0), Handler) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://{servers.LOOPBACK}:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield open_store("s3://bucket/lake"), replies, times
        server.shutdown()


@pytest.mark.parametrize("replacing", [False, True])
def test_a_commit_that_is_told_to_slow_down_waits_and_is_sent_again(scripted, inputs, replacing):
    store, replies, times = scripted
    replies += [b"HTTP/1.0 503 Slow Down\r\n\r\n"] * 3 + [b'HTTP/1.0 200 OK\r\nETag: "w"\r\n\r\n']
    store.swap("x", inputs["old"], SimpleNamespace(condition={"e_tag": '"v"'}) if replacing else None)
    assert not replies
    assert all(later - earlier >= 0.1 for earlier, later in itertools.pairwise(times))


def test_a_read_that_is_cut_short_is_resumed(scripted):
    store, replies, _ = scripted
    replies += [
        b'HTTP/1.0 200 OK\r\nETag: "v"\r\nContent-Length: 5\r\n\r\nwho',
        b'HTTP/1.0 206 OK\r\nETag: "v"\r\nContent-Range: bytes 3-4/5\r\nContent-Length: 2\r\n\r\nle',
    ]
    assert store.read(["x"])["x"][:2] == (b"whole", "v")


def test_a_drop_spares_a_run_that_is_added_just_after_it(cloud_lake, inputs, monkeypatch):
    put(cloud_lake, inputs["old"])
    waiting = [inputs["new"]]

    def add_after_removal(send, name, key, options):
        reply = send()
        if changes_record(name, key) and waiting:
            put(cloud_lake, waiting.pop())
        return reply

    faults.intercept_requests(monkeypatch, add_after_removal)
    proflake.drop(cloud_lake, "r")
    assert held(cloud_lake) == {"r": "new"}
    assert not leftovers(cloud_lake)


def test_a_commit_that_lands_after_its_writer_gave_up_is_whole(cloud_lake, inputs):
    put(cloud_lake, inputs["old"])
    delayed = []

    def delay(send, name, key, options):
        if changes_record(name, key):
            delayed.append((options["mode"], options["file"].read_bytes()))
            raise TimeoutError("no reply")
        return send()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(proflake.IngestError, match="no reply"):
        faults.intercept_requests(patch, delay)
        put(cloud_lake, inputs["new"], replace=True)
    assert held(cloud_lake) == {"r": "old"}
    ((mode, data),) = delayed
    upload(f"{cloud_lake}/{RECORD}", data, mode=mode)
    assert held(cloud_lake) == {"r": "new"}
    assert proflake.verify(cloud_lake) == []


def test_nothing_is_deleted_while_the_record_cannot_be_read_again(cloud_lake, inputs):
    put(cloud_lake, inputs["old"])
    before, is_down = files_in(cloud_lake), []

    def go_down_at_commit(send, name, key, options):
        if not is_down or name != "get":
            reply = send()
            if not changes_record(name, key):
                return reply
            is_down.append(True)
        raise OSError(errno.ENETDOWN, "Network is down")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(proflake.IngestError, match="Network is down"):
        faults.intercept_requests(patch, go_down_at_commit)
        put(cloud_lake, inputs["new"], replace=True)
    assert before < files_in(cloud_lake)
    assert held(cloud_lake) == {"r": "new"}


def test_files_over_an_hour_old_are_not_committed(cloud_lake, inputs, monkeypatch):
    monkeypatch.setattr(commit, "time", SimpleNamespace(time=iter([0, 3601]).__next__))
    with pytest.raises(proflake.IngestError, match="over an hour"):
        put(cloud_lake, inputs["old"])
    assert held(cloud_lake) == {}
    assert not leftovers(cloud_lake)


def test_vacuum_spares_a_days_files_and_pages_through_listings(cli, s3_lake, inputs, monkeypatch):
    put(s3_lake, inputs["old"])
    orphans = sorted(layout.table_path("nodes", layout.new_run_id("r")) for _ in range(1001))
    open_store(s3_lake).publish(dict.fromkeys([*orphans, "nodes/mine.parquet"], inputs["old"]))
    assert "safe only while nothing writes" in cli("vacuum", s3_lake, "--older-than", "30m").err
    for hours, deleted in [(23, []), (25, orphans)]:
        monkeypatch.setattr(vacuum, "time", SimpleNamespace(time=lambda hours=hours: time.time() + hours * 3600))
        assert proflake.vacuum(s3_lake) == deleted
    assert leftovers(s3_lake) == {"nodes/mine.parquet"}


def test_inputs_and_the_lake_may_both_be_there(cli, s3_lake, inputs):
    logs = f"{s3_lake}-logs"
    for name, path in inputs.items():
        upload(f"{logs}/model=m/{name}.pb", path.read_bytes())
    assert cli("ingest", s3_lake, logs, "--jobs", "2").err == "proflake: 3 runs added\n"
    assert cli("ingest", f"{s3_lake}/", f"{logs}/*/*.pb").err == "proflake: 3 runs unchanged\n"
    assert held(s3_lake) == {f"{logs}/model=m/{name}.pb": name for name in inputs}
    assert "new1" in cli("scope", s3_lake, "--run", f"{logs}/model=m/new.pb", "--select", "micros").out
    assert "holds other things" in cli("ingest", logs, inputs["old"]).err

    upload(f"{s3_lake}/{max(path for path in files_in(s3_lake) if path.startswith('nodes/'))}", b"damage")
    assert [problem.problem[:16] for problem in proflake.verify(s3_lake)] == ["damaged: 6 bytes"]


def test_a_url_is_normalised_may_hold_odd_characters_and_needs_a_bucket(cli, cloud_lake, inputs):
    odd = "run=x it's é#%20?[1]"
    put(f"{cloud_lake}//{odd}/./b/", inputs["old"])
    assert held(f"{cloud_lake}/{odd}/b") == {"r": "old"}
    assert f"{odd}/b/_proflake.json" in files_in(cloud_lake)
    assert cli("verify", cloud_lake[:5]).err == f"proflake: {cloud_lake[:5]}: names no bucket\n"


def test_workers_get_what_the_caller_told_fsspec(s3_lake, inputs, monkeypatch):
    from fsspec.config import conf

    monkeypatch.setitem(conf, "s3", {"key": servers.KEY, "secret": servers.SECRET})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert [outcome.status for outcome in proflake.ingest(s3_lake, inputs.values(), jobs=2)] == ["added"] * 3


def test_keys_may_come_from_a_profile_in_the_aws_files(s3_lake, inputs, monkeypatch, tmp_path):
    (file := tmp_path / "credentials").write_text(
        f"[perf]\naws_access_key_id = {servers.KEY}\naws_secret_access_key = {servers.SECRET}\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.setenv("AWS_PROFILE", "perf")
    put(s3_lake, inputs["old"])
    assert held(s3_lake) == {"r": "old"}


@pytest.mark.parametrize("command", ["ingest", "verify"])
@pytest.mark.parametrize("fault", ["no bucket", "wrong key"])
def test_a_missing_bucket_or_a_wrong_key_gets_one_line(cli, cloud_lake, inputs, monkeypatch, command, fault):
    if fault == "wrong key" and cloud_lake.startswith("gs"):
        pytest.skip("the stand-in checks no keys")
    lake = cloud_lake.replace(servers.BUCKET, "absent") if fault == "no bucket" else cloud_lake
    for name in ("AWS_SECRET_ACCESS_KEY", "AZURE_STORAGE_ACCOUNT_KEY") if fault == "wrong key" else ():
        monkeypatch.setenv(name, "d3Jvbmc=")
    result = cli(command, lake, *[inputs["old"]] * (command == "ingest"))
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert lake in result.err
    assert (": 403 Forbidden: " in result.err) == (fault == "wrong key")


def test_azures_settings_may_come_from_a_connection_string(az_server, inputs, monkeypatch):
    endpoint, account, key = (
        az_server[f"AZURE_STORAGE_{name}"] for name in ("ENDPOINT", "ACCOUNT_NAME", "ACCOUNT_KEY")
    )
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "d3Jvbmc=")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "wrong")
    text = f"DefaultEndpointsProtocol=http;AccountName={account};AccountKey={key};BlobEndpoint={endpoint};"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
    put(lake := f"az://{servers.BUCKET}/connected", inputs["old"])
    assert held(lake) == {"r": "old"}


def test_a_query_may_write_and_read_other_files_of_the_store(cloud_lake, inputs):
    put(cloud_lake, inputs["new"])
    with proflake.open(cloud_lake) as lake:
        lake.sql(f"COPY (SELECT name FROM nodes) TO '{cloud_lake}-out/names.parquet'")
        assert lake.sql(f"FROM '{cloud_lake}-out/*.parquet' ORDER BY ALL").fetchall() == [("new0",), ("new1",)]
