"""Google Cloud Storage, and its emulators."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import google.auth
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import (
    DefaultCredentialsError,
    GoogleAuthError,
    RefreshError,
    TransportError,
)
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY
from urllib3.exceptions import HTTPError

from corpusmill.schemas.errors import UsageError
from corpusmill.storage import store
from corpusmill.storage.store import NO_ANSWER, FileInfo, StatusError, Store, split

_CREDENTIALS = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


def connect(options: Any, scheme: str) -> Store:
    if os.environ.get("STORAGE_EMULATOR_HOST"):
        return CloudStorage(AnonymousCredentials())
    try:
        credentials, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    except DefaultCredentialsError as error:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            what = f"the Google credentials are unusable: {error}"
            raise UsageError(what, _CREDENTIALS) from None
        return CloudStorage(AnonymousCredentials())  # a public bucket needs none
    if options is not None:
        from apache_beam.internal.gcp.auth import get_service_credentials
        from apache_beam.options.pipeline_options import GoogleCloudOptions

        if options.view_as(GoogleCloudOptions).impersonate_service_account:
            credentials = get_service_credentials(options).get_google_auth_credentials()
    return CloudStorage(credentials)


def _info(blob: Any) -> FileInfo:
    # Not `updated`, which moves when only the storage class or other metadata does.
    path, created = f"gs://{blob.bucket.name}/{blob.name}", blob.time_created.timestamp()
    return FileInfo(path, blob.size, created, str(blob.generation))


def _once(version: str | None = None) -> dict[str, Any]:
    """The options of a request that `Store.call` tries again, not the client."""
    condition = {} if version is None else {"if_generation_match": int(version or 0)}
    return {"retry": None, "timeout": (5, store.TIMEOUT), **condition}


class CloudStorage(Store):
    def __init__(self, credentials: Any) -> None:
        if isinstance(credentials, AnonymousCredentials):
            self.no_credentials = "no Google credentials were found", _CREDENTIALS
        self._client = Client(project=None, credentials=credentials)
        # It asks about buckets from threads of its own, for traces, long after we have given up.
        self._client._bucket_metadata_cache = None

    def _bucket(self, path: str) -> Any:
        try:
            return self._client.bucket(split(path)[0])
        except ValueError as error:
            raise UsageError(str(error), "Write it as gs://BUCKET/NAME.", file=path) from None

    def _blob(self, path: str) -> Any:
        return self._bucket(path).blob(split(path)[1])

    def check_bucket(self, path: str) -> None:
        self._bucket(path).reload(**_once())

    def head(self, path: str) -> FileInfo:
        blob = self._blob(path)
        blob.reload(**_once())
        return _info(blob)

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        fields = "items(name,size,timeCreated,generation),nextPageToken"
        blobs = self._bucket(prefix).list_blobs(prefix=split(prefix)[1], fields=fields, **_once())
        return map(_info, blobs)

    def read(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        blob = self._blob(path)
        whole = not start and stop is None
        data = blob.download_as_bytes(
            start=None if whole else start,
            end=None if stop is None else stop - 1,
            raw_download=True,  # or an object marked as gzip would come decompressed
            checksum="auto" if whole else None,
            **_once(),
        )
        if version and blob.generation is not None and str(blob.generation) != version:
            raise StatusError(412, "")
        return data

    def put(self, path: str, data: bytes, version: str | None) -> None:
        self._blob(path).upload_from_string(data, "application/octet-stream", **_once(version))

    @contextlib.contextmanager
    def upload(self, path: str) -> Iterator[Callable[[bytes], object]]:
        # Only the client knows how much of a chunk arrived, so the retries are its own.
        patience = _once() | {"retry": DEFAULT_RETRY.with_timeout(store.PATIENCE)}
        writer = self._blob(path).open("wb", chunk_size=16 << 20, **patience)
        try:
            yield lambda chunk: self.call_once(path, writer.write, chunk)
            self.call_once(path, writer.close)
        except BaseException:
            with contextlib.suppress(Exception):  # the error that led here matters more
                writer.terminate()
            writer._buffer.close()  # or collecting the writer would finish half an upload
            raise

    def copy(self, source: str, target: str) -> None:
        old, new = self._blob(source), self._blob(target)
        token, _, _ = new.rewrite(old, **_once())
        while token:
            token, _, _ = new.rewrite(old, token, **_once())

    def delete(self, path: str, version: str | None) -> None:
        self._blob(path).delete(**_once(version))

    def status(self, error: Exception) -> tuple[int, str] | None:
        if isinstance(error, exceptions.RetryError):
            return self.status(error.cause)
        if isinstance(error, InvalidResponse):
            error = exceptions.from_http_response(error.response)
        if isinstance(error, exceptions.GoogleAPICallError):
            return int(error.code or NO_ANSWER), error.message
        unreached = isinstance(error.__cause__, TransportError)
        if isinstance(error, RefreshError) and not (error.retryable or unreached):
            what = f"the Google credentials were refused: {error.args[0]}"
            raise UsageError(what, _CREDENTIALS) from error
        lost = isinstance(error, OSError | HTTPError | GoogleAuthError | DataCorruption)
        return (NO_ANSWER, str(error)) if lost else None
