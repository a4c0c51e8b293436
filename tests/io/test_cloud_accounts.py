"""Which endpoint, credentials and deadlines a client gets. Any request goes to a mock on loopback."""

import json
import os
import ssl
import subprocess
import threading
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest

from bucket import Bucket, Handler, serving
from proflake._errors import InputError
from proflake._io import cloud, cloud_accounts, storage
from proflake._lake.layout import open_store

pytest.importorskip("obstore")

RETRIES = cloud.RETRIES


class WithTokensAndUploads(Handler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/token":
            return self._reply(200, json.dumps({"access_token": "federated", "expires_in": 3600}).encode())
        return self._reply(200, b"<Result><UploadId>1</UploadId><ETag>whole</ETag></Result>")

    def do_PUT(self):
        self.server.parts.append(part := object())
        self.server.most_parts = max(self.server.most_parts, len(self.server.parts))
        time.sleep(0.1)
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.parts.remove(part)
        self._reply(200, b"", {"ETag": "part"})


@pytest.fixture
def mock(monkeypatch, tmp_path):
    """The server, and made-up AWS keys. No endpoint is set, so any request for another host goes to it as a proxy."""
    with serving(WithTokensAndUploads) as (server, environment):
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "FSSPEC_"))]:
            monkeypatch.delenv(name)
        server.bucket, server.url = Bucket(), environment.pop("AWS_ENDPOINT_URL")
        server.bucket.put("key", b"data")
        del environment["GOOGLE_SERVICE_ACCOUNT_KEY"]
        proxies = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), server.url)
        for name, value in (environment | proxies | {"CLOUDSDK_CONFIG": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(cloud, "RETRIES", {"max_retries": 0})
        yield server


def read(url):
    return storage.open_file(storage.entry_at(url), 100).read()


def write_aws_config(monkeypatch, folder, text):
    (folder / "config").write_text(text)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(folder / "config"))


@pytest.mark.parametrize("place", ["services", "profile", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT", "fsspec"])
def test_a_private_stores_requests_go_to_it_wherever_its_endpoint_is_set(mock, monkeypatch, tmp_path, place):
    from fsspec.config import conf

    other = f"{mock.url}/not/this/one"
    if place == "services":
        text = f"[default]\nendpoint_url = {other}\nservices = own\n[services own]\ns3 =\n  endpoint_url = {mock.url}\n"
        write_aws_config(monkeypatch, tmp_path, text)
    elif place == "profile":
        write_aws_config(monkeypatch, tmp_path, f"[default]\nendpoint_url = {mock.url}\n")
    elif place == "fsspec":
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", other)
        monkeypatch.setitem(conf, "s3", {"client_kwargs": {"endpoint_url": mock.url}})
    else:
        monkeypatch.setenv(place, mock.url)
    monkeypatch.setattr(cloud_accounts, "_region_of", lambda *_: pytest.fail("Amazon would have been asked"))
    assert cloud_accounts.s3("b")["aws_endpoint_url_s3"] == mock.url
    assert read("s3://b/key") == b"data"


def test_a_region_in_china_has_its_own_endpoint(mock, monkeypatch):
    monkeypatch.setattr(cloud_accounts, "_region_of", lambda *_: pytest.fail("Amazon would have been asked"))
    monkeypatch.setenv("AWS_REGION", "cn-north-1")
    assert cloud_accounts.s3("b")["aws_endpoint_url_s3"] == "https://s3.cn-north-1.amazonaws.com.cn"


@pytest.mark.parametrize("is_refused", [False, True])
def test_a_buckets_region_is_the_one_that_aws_names(mock, monkeypatch, is_refused):
    """No request is made: the reply is the one that AWS documents for HeadBucket."""
    from botocore.exceptions import ClientError
    from botocore.session import Session

    def head_bucket(Bucket):
        reply = {"ResponseMetadata": {"HTTPHeaders": {"x-amz-bucket-region": "ap-northeast-1"}}}
        if is_refused:
            raise ClientError(reply, "HeadBucket")
        return reply

    meta = SimpleNamespace(endpoint_url="https://s3.amazonaws.com", region_name="us-east-1")
    monkeypatch.setattr(Session, "create_client", lambda *_, **__: SimpleNamespace(head_bucket=head_bucket, meta=meta))
    assert cloud_accounts.s3("bucket")["region"] == "ap-northeast-1"


def test_a_store_with_a_private_certificate_is_trusted_by_aws_ca_bundle(mock, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*f"{request} {extensions}".split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    accept = mock.get_request
    mock.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), None)
    monkeypatch.setenv("AWS_ENDPOINT_URL", mock.url.replace("http", "https"))
    with pytest.raises(storage.UnreachableError):
        read("s3://b/key")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
    assert read("s3://b/key") == b"data"
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    with pytest.raises(storage.UnreachableError, match="cannot read AWS's CA bundle"):
        read("s3://b/key")


def test_obstores_own_variables_for_a_connection_apply(mock, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", mock.url)
    monkeypatch.setenv("AWS_USER_AGENT", "nightly")
    assert (read("s3://b/key"), mock.bucket.headers[-1]["User-Agent"]) == (b"data", "nightly")
    monkeypatch.setenv("AWS_ALLOW_HTTP", "false")
    with pytest.raises(InputError):
        read("s3://b/key")


@pytest.fixture
def google_login(mock, monkeypatch, tmp_path):
    pytest.importorskip("google.auth")
    monkeypatch.setenv("GOOGLE_BASE_URL", mock.url)
    return lambda **login: (tmp_path / "application_default_credentials.json").write_text(json.dumps(login))


def test_googles_workload_identity_federation_signs_in(mock, google_login, tmp_path):
    (tmp_path / "oidc").write_text("from the CI system")
    google_login(
        type="external_account",
        audience="//test/projects/1/locations/global/workloadIdentityPools/pool/providers/ci",
        subject_token_type="urn:ietf:params:oauth:token-type:jwt",
        token_url=f"{mock.url}/token",
        credential_source={"file": str(tmp_path / "oidc")},
    )
    assert (read("gs://b/key"), mock.bucket.headers[-1]["Authorization"]) == (b"data", "Bearer federated")


def test_googles_impersonated_login_is_taken_with_a_scope(mock, google_login):
    """No token is asked for, since google-auth accepts no address for that but Google's."""
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    url = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/ci@test:generateAccessToken"
    google_login(type="impersonated_service_account", source_credentials=user, service_account_impersonation_url=url)
    credentials = cloud.locate("gs://b")[0].credential_provider.credentials
    assert (credentials.service_account_email, credentials.requires_scopes) == ("ci@test", False)


def test_a_file_that_is_no_google_login_is_named(mock, monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_BASE_URL", mock.url)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "login"))
    with pytest.raises(storage.UnreachableError, match="login: No such file"):
        read("gs://b/key")
    (tmp_path / "login").write_text("[1]")
    with pytest.raises(storage.UnreachableError, match="login are not a JSON object"):
        read("gs://b/key")


def test_azures_connection_string_may_hold_a_signature_and_no_account(mock, monkeypatch):
    text = (
        f"BlobEndpoint={mock.url}/;QueueEndpoint={mock.url}/queue;SharedAccessSignature=sv=2024-11-04&sig=se%2Bcret%3D"
    )
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
    assert (read("az://b/key"), mock.bucket.queries[-1]) == (b"data", {"sv": "2024-11-04", "sig": "se+cret="})
    mock.bucket.faults[".*"] = (403, "AuthenticationFailed")
    with pytest.raises(InputError, match="403") as refusal:
        read("az://b/key")
    assert "cret" not in str(refusal.value)


def seconds(client):
    return int(client.client_options["read_timeout"].removesuffix("s"))


def test_a_read_that_stalls_is_sent_eight_more_times(mock, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", mock.url)
    one_try = timedelta(seconds=seconds(cloud.locate("s3://b")[0])) + RETRIES["backoff"]["max_backoff"]
    assert 8 * one_try < RETRIES["retry_timeout"] < timedelta(minutes=15)
    monkeypatch.setenv("AWS_READ_TIMEOUT", "100ms")
    waits = dict.fromkeys(("init_backoff", "max_backoff"), timedelta(milliseconds=1))
    monkeypatch.setattr(cloud, "RETRIES", RETRIES | {"backoff": waits})
    ended = threading.Event()
    monkeypatch.setattr(WithTokensAndUploads, "do_GET", lambda _: ended.wait())
    with pytest.raises(OSError, match="after 8 retries"):
        open_store("s3://b/lake").read(["key"])
    ended.set()


def test_the_parts_in_flight_pass_a_slow_link_before_their_deadline(mock, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", mock.url)
    mock.parts, mock.most_parts = [], 0
    (tmp_path / "table").write_bytes(bytes(16 << 20))
    open_store("s3://b/lake").publish({f"table{n}": str(tmp_path / "table") for n in range(12)})
    assert 1 < mock.most_parts <= 20
    assert seconds(cloud.locate("s3://b", "upload")[0]) / 2 > 20 * (5 << 20) * 8 / 5e6
