"""Object stores on loopback with dummy keys, in an environment that can reach nothing else."""

import base64
import json
import os
import runpy
import shutil
import threading
import uuid
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from corpusmill.storage import object_store
from tests.engines.corpora import write_corpora
from tests.engines.machine import KEYS, NO_CLOUD, Machine, is_cloud_setting
from tests.engines.servers import engine, free_ports, missing, only_loopback, serving, until
from tests.engines.stand_ins import Files

GUARD = Path(__file__).parent / "guard"
AZURE_KEY = base64.b64encode(b"dummy-key").decode()


@dataclass
class Network:
    log: Path
    monkeypatch: pytest.MonkeyPatch

    def allow(self, port):
        self.monkeypatch.setenv("GUARD_PORTS", f"{os.environ['GUARD_PORTS']},{port}")

    def setenv(self, variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, value)
        object_store.configure(())


@pytest.fixture(scope="session")
def _guard():
    runpy.run_path(str(GUARD / "sitecustomize.py"))


@pytest.fixture
def network(_guard, tmp_path_factory, monkeypatch):
    """No cloud settings of the developer's, and no connection but to the ports allowed."""
    folder = tmp_path_factory.mktemp("network")
    for name in filter(is_cloud_setting, list(os.environ)):
        monkeypatch.delenv(name)
    network = Network(folder / "refused", monkeypatch)
    network.log.touch()
    guard = {"GUARD_PORTS": "", "GUARD_LOG": str(network.log), "CLOUDSDK_CONFIG": str(folder)}
    network.setenv(NO_CLOUD | guard)
    monkeypatch.setenv("PYTHONPATH", str(GUARD), prepend=os.pathsep)
    yield network
    object_store.configure(())
    assert network.log.read_text() == ""


@pytest.fixture
def stand_in(network):
    """Starts an HTTP handler of the test's own, and returns its address."""
    servers = []

    def start(handler):
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        network.allow(server.server_port)
        return f"http://localhost:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def served(stand_in, network):
    """The handler of a stand-in, which is both the S3 endpoint and the web server at `address`."""
    handler = type("Handler", (Files,), {"files": {}, "asked": []})
    handler.address = stand_in(handler)
    plain = {"AWS_REQUEST_CHECKSUM_CALCULATION": "when_required"}
    network.setenv(KEYS | plain | {"AWS_ENDPOINT_URL": handler.address})
    return handler


def s3_client(port):
    import boto3

    return boto3.session.Session(*KEYS.values(), region_name="us-east-1").client(
        "s3", endpoint_url=f"http://127.0.0.1:{port}"
    )


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    """The port of a SeaweedFS server's S3 gateway."""
    weed, folder = engine("conda/bin/weed"), tmp_path_factory.mktemp("seaweed")
    keys = dict(zip(("accessKey", "secretKey"), KEYS.values(), strict=True))
    user = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [
        f"{part}.port{grpc}"
        for part in ("s3", "master", "volume", "filer")
        for grpc in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(weed, "server", "-s3", "-s3.config=s3.json", f"-dir={folder}", "-s3.port.iceberg=0"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=1000"),
        *("-volume.minFreeSpace=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with serving(command, ports["s3.port"], folder) as process:
        until(lambda: "added volume server" in process.log.read_text(), "SeaweedFS's volumes")
        yield ports["s3.port"]


@pytest.fixture(scope="module")
def fake_gcs(tmp_path_factory):
    """The port of a Cloud Storage emulator."""
    [port] = free_ports(1)
    command = [
        *(engine("bin/fake-gcs-server"), "-scheme=http", "-backend=memory", "-log-level=error"),
        *("-host=127.0.0.1", f"-port={port}", f"-external-url=http://127.0.0.1:{port}"),
        f"-public-host=127.0.0.1:{port}",
    ]
    with serving(command, port, tmp_path_factory.mktemp("gcs")):
        yield port


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    """The port of an Azure Blob Storage emulator."""
    [port] = free_ports(1)
    command = [
        shutil.which("node") or missing("Azurite needs Node.js"),
        engine("azurite/node_modules/azurite/dist/src/blob/main.js"),
        *("--blobHost=127.0.0.1", f"--blobPort={port}", "--inMemoryPersistence", "--silent"),
        *("--disableTelemetry", "--skipApiVersionCheck", "--loose"),
    ]
    variables = os.environ | {"AZURITE_ACCOUNTS": f"mill:{AZURE_KEY}"}
    with serving(command, port, tmp_path_factory.mktemp("azurite"), variables):
        yield port


@dataclass
class Bucket:
    """A new bucket, with the store's own client as the judge."""

    url: str
    client: object
    put: object
    get: object


@pytest.fixture
def s3(seaweed, network):
    network.allow(seaweed)
    network.setenv(KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{seaweed}"})
    client, name = s3_client(seaweed), f"mill-{uuid.uuid4().hex[:8]}"
    client.create_bucket(Bucket=name)

    def put(key, data, encoding=None):
        marked = {"ContentEncoding": encoding} if encoding else {}
        client.put_object(Bucket=name, Key=key, Body=data, **marked)

    def get(key):
        return client.get_object(Bucket=name, Key=key)["Body"].read()

    return Bucket(f"s3://{name}", client, put, get)


@pytest.fixture
def gs(fake_gcs, network):
    from google.cloud.storage import Client

    network.allow(fake_gcs)
    network.setenv({"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{fake_gcs}"})
    client = Client(project="tests")
    bucket = client.create_bucket(f"mill-{uuid.uuid4().hex[:8]}")

    def put(key, data, encoding=None):
        blob = bucket.blob(key)
        blob.content_encoding = encoding
        blob.upload_from_string(data)

    return Bucket(
        f"gs://{bucket.name}", client, put, lambda key: bucket.blob(key).download_as_bytes()
    )


@pytest.fixture
def az(azurite, network):
    from azure.storage.blob import BlobServiceClient, ContentSettings

    network.allow(azurite)
    account = f"AccountName=mill;AccountKey={AZURE_KEY}"
    settings = f"{account};BlobEndpoint=http://127.0.0.1:{azurite}/mill"
    network.setenv({"AZURE_STORAGE_CONNECTION_STRING": settings})
    name = f"mill-{uuid.uuid4().hex[:8]}"
    client = BlobServiceClient.from_connection_string(settings).create_container(name)

    def put(key, data, encoding=None):
        marked = ContentSettings(content_encoding=encoding)
        client.upload_blob(key, data, overwrite=True, content_settings=marked)

    return Bucket(f"az://{name}", client, put, lambda key: client.download_blob(key).readall())


@pytest.fixture(params=["s3", "gs", "az"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def isolated():
    """Name it first, so that the module's servers start inside."""
    with only_loopback():
        yield


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    from corpusmill.runners.remote.code import write_wheel

    machine = Machine.create(tmp_path_factory.mktemp("installed"))
    machine.install(write_wheel(str(machine.folder)))
    return machine


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    return write_corpora(tmp_path_factory.mktemp("corpora"))
