"""Real servers for tests, on loopback."""

import base64
import email.utils
import hmac
import itertools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
SERVICES = Path(__file__).parents[2] / ".cache" / "services"
KEY, SECRET, BUCKET, ACCOUNT = "test-key", "test-secret", "lakes", "tests"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_ports(count):
    """Below those that the system hands out: any connection could take one of those before a server has bound it."""
    candidates = random.SystemRandom().sample(range(20_000, 32_768), 1000)
    return list(itertools.islice(filter(_is_free, candidates), count))


def _is_free(port):
    with socket.socket() as probe, suppress(OSError):
        probe.bind((LOOPBACK, port))
        return True
    return False


def wait_until(is_ready, what, seconds=180):
    deadline, last_error = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if answer := is_ready():
                return answer
        except Exception as error:
            last_error = error
        time.sleep(0.05)
    raise AssertionError(f"gave up waiting for {what}") from last_error


@contextmanager
def running(command, log, env=None):
    """A process in a group of its own, which ends with the block along with its children."""
    with open(log, "wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        if process.wait() != -signal.SIGKILL:
            print(f"{command[0]} ended by itself:\n{log.read_text(errors='replace')[-5000:]}", file=sys.stderr)


def program(name):
    path = shutil.which(name) or shutil.which(name, path=f"{SERVICES}/bin:{SERVICES}/azurite/node_modules/.bin")
    assert path, f"{name} is missing: run .ci/install-services"
    return path


@contextmanager
def seaweedfs(folder):
    """Gives the environment in which an S3 client reaches this server and nothing else."""
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ports | {
        "dir": folder,
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 30,
        "volume.minFreeSpace": "100MiB",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = [program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    with ExitStack() as stack:
        stack.callback(_remove_sockets, ports.values())
        stack.enter_context(running(command, folder / "log"))
        wait_until(lambda: socket.create_connection((LOOPBACK, ports["s3.port"]), 10).close() or True, "SeaweedFS")
        _make_bucket(f"http://{LOOPBACK}:{ports['s3.port']}")
        yield {
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{ports['s3.port']}",
            "AWS_ENDPOINT_URL_S3": f"http://{LOOPBACK}:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": LOOPBACK,
            "no_proxy": LOOPBACK,
        }


def _make_bucket(endpoint):
    from botocore.config import Config
    from botocore.session import Session

    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    client = Session().create_client("s3", "us-east-1", endpoint_url=endpoint, config=Config(proxies={}), **keys)
    wait_until(lambda: client.list_buckets()["Buckets"] or client.create_bucket(Bucket=BUCKET), "the bucket")
    wait_until(lambda: client.put_object(Bucket=BUCKET, Key="ready", Body=b"x"), "a volume")
    # The server stalls for some 15 seconds at its first conditional write.
    wait_until(lambda: client.put_object(Bucket=BUCKET, Key=os.urandom(6).hex(), IfNoneMatch="*"), "a condition")


def _remove_sockets(ports):
    """SeaweedFS has no flag to put these elsewhere."""
    for port in ports:
        for path in Path("/", "tmp").glob(f"seaweedfs-*-{port}.sock"):
            path.unlink()


@contextmanager
def azurite(folder):
    """Azure's own emulator. Gives the environment in which an Azure client reaches this server and nothing else."""
    (port,), key = free_ports(1), base64.b64encode(SECRET.encode()).decode()
    endpoint = f"http://{LOOPBACK}:{port}/{ACCOUNT}"
    flags = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    command = [program("azurite-blob"), "--blobHost", LOOPBACK, "--blobPort", str(port), *flags]
    with running(command, folder / "log", os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{key}"}):
        wait_until(lambda: _make_container(endpoint), "Azurite")
        yield {
            "AZURE_STORAGE_ENDPOINT": endpoint,
            # Azurite now and then leaves a read unanswered while writers race, and the default would wait a minute.
            "AZURE_READ_TIMEOUT": "15s",
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": key,
            "NO_PROXY": LOOPBACK,
            "no_proxy": LOOPBACK,
        }


def _make_container(endpoint):
    """The client cannot do this, so the request is signed here, by Azure's Shared Key scheme."""
    headers = {"x-ms-date": email.utils.formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    lines = ["PUT", *[""] * 11, *map(":".join, headers.items()), f"/{ACCOUNT}/{ACCOUNT}/{BUCKET}", "restype:container"]
    signature = base64.b64encode(hmac.digest(SECRET.encode(), "\n".join(lines).encode(), "sha256")).decode()
    headers["Authorization"] = f"SharedKey {ACCOUNT}:{signature}"
    with _DIRECT.open(urllib.request.Request(f"{endpoint}/{BUCKET}?restype=container", None, headers, method="PUT")):
        return True


def spark_environment(folder):
    import pyspark

    program("java")
    settings = {
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.executor.memory": "600m",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.master.rest.enabled": "false",
    }
    (folder / "spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    return {
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_LOCAL_HOSTNAME": LOOPBACK,
        "PYSPARK_PYTHON": sys.executable,
    }


@contextmanager
def spark_cluster(folder):
    """A standalone master and two workers, in the environment above. Gives its URL and the workers' processes."""
    port, *ui_ports = free_ports(4)
    url = f"spark://{LOOPBACK}:{port}"

    def start(role, index, *words):
        launcher = Path(os.environ["SPARK_HOME"]) / "bin" / "spark-class"
        command = [launcher, f"org.apache.spark.deploy.{role}", "--host", LOOPBACK, "--webui-port", ui_ports[index]]
        return stack.enter_context(running([str(word) for word in [*command, *words]], folder / f"{index}.log"))

    def live_workers():
        with _DIRECT.open(f"http://{LOOPBACK}:{ui_ports[0]}/json/", timeout=10) as answer:
            return json.load(answer)["aliveworkers"]

    with ExitStack() as stack:
        start("master.Master", 0, "--port", port)
        wait_until(lambda: live_workers() == 0, "Spark's master")
        sizes = ["--cores", 1, "--memory", "1g"]
        workers = [start("worker.Worker", n, *sizes, "--work-dir", folder / f"work{n}", url) for n in (1, 2)]
        wait_until(lambda: live_workers() == 2, "Spark's workers")
        yield url, workers
