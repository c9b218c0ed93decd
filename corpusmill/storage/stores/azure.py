"""Azure Blob Storage, as az://CONTAINER/NAME."""

import contextlib
import os
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.identity import DefaultAzureCredential
from azure.storage.blob import BlobServiceClient

from corpusmill.schemas.errors import UsageError
from corpusmill.storage import store
from corpusmill.storage.store import NO_ANSWER, FileInfo, StatusError, Store, split

_SET_UP = "Set AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT_NAME and log in."


def connect(options: Any, scheme: str) -> Store:
    once: dict[str, Any] = {"retry_total": 0, "connection_timeout": 5}
    once["read_timeout"] = store.TIMEOUT
    try:
        if settings := os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
            return Azure(BlobServiceClient.from_connection_string(settings, **once))
        if account := os.environ.get("AZURE_STORAGE_ACCOUNT_NAME"):
            address = f"https://{account}.blob.core.windows.net"
            return Azure(BlobServiceClient(address, DefaultAzureCredential(), **once))
    except ValueError as error:
        raise UsageError(f"Azure is not set up right: {error}", _SET_UP) from error
    raise UsageError("no Azure storage account is named", _SET_UP)


def _info(path: str, blob: Any) -> FileInfo:
    # An account with a hierarchical namespace shows a folder as an empty blob.
    folder = (blob.metadata or {}).get("hdi_isfolder") == "true"
    return FileInfo(path + "/" * folder, blob.size, blob.last_modified.timestamp(), blob.etag)


def _at(version: str | None) -> dict[str, Any]:
    return {"etag": version, "match_condition": MatchConditions.IfNotModified} if version else {}


class Azure(Store):
    def __init__(self, service: Any) -> None:
        self._service = service

    def _blob(self, path: str) -> Any:
        return self._service.get_blob_client(*split(path))

    def check_bucket(self, path: str) -> None:
        self._service.get_container_client(split(path)[0]).get_container_properties()

    def head(self, path: str) -> FileInfo:
        return _info(path, self._blob(path).get_blob_properties())

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        container, key = split(prefix)
        blobs = self._service.get_container_client(container).list_blobs(key, ["metadata"])
        return (_info(f"az://{container}/{blob.name}", blob) for blob in blobs)

    def read(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        part = (start, stop and stop - start) if start or stop else ()
        return self._blob(path).download_blob(*part, decompress=False, **_at(version)).readall()

    def put(self, path: str, data: bytes, version: str | None) -> None:
        self._blob(path).upload_blob(data, overwrite=version != store.ABSENT, **_at(version))

    @contextlib.contextmanager
    def upload(self, path: str) -> Iterator[Callable[[bytes], object]]:
        blob, blocks = self._blob(path), []

        def send(chunk: bytes) -> None:
            blocks.append(uuid.uuid4().hex)
            self.call(path, blob.stage_block, blocks[-1], chunk)

        yield send
        self.call(path, blob.commit_block_list, blocks)  # Azure discards blocks that never get here

    def copy(self, source: str, target: str) -> None:
        blob = self._blob(target)
        state = blob.start_copy_from_url(self._blob(source).url)["copy_status"]
        progress, deadline = None, time.monotonic() + store.PATIENCE
        while state == "pending" and time.monotonic() < deadline:
            time.sleep(0.5)
            copy = blob.get_blob_properties().copy
            if copy.progress != progress:
                deadline = time.monotonic() + store.PATIENCE
            state, progress = copy.status, copy.progress
        if state != "success":
            raise StatusError(500, f"the copy ended as {state}")

    def delete(self, path: str, version: str | None) -> None:
        self._blob(path).delete_blob(**_at(version))

    def status(self, error: Exception) -> tuple[int, str] | None:
        if not isinstance(error, AzureError):
            return None
        if getattr(error, "error_code", None) == "BlobAlreadyExists":
            return 412, ""
        status = getattr(error, "status_code", NO_ANSWER)
        # Credentials that have worked, and cannot be refreshed just now, are worth a retry.
        if status is None and isinstance(error, ClientAuthenticationError) and not self.patient:
            raise UsageError("no Azure credentials were found", _SET_UP) from error
        # A status that says success belongs to an answer that was cut off.
        return status if status and status >= 300 else NO_ANSWER, str(error).partition("\n")[0]
