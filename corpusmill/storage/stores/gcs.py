"""Google Cloud Storage, and its emulators."""

import errno
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import google.auth
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, RefreshError
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.fileio import BlobWriter
from google.cloud.storage.retry import DEFAULT_RETRY

from corpusmill.schemas.errors import UsageError
from corpusmill.storage import FileInfo
from corpusmill.storage.stores.store import Store, Upload, http_fault, no_bucket, split

_RETRY = DEFAULT_RETRY.with_delay(initial=0.5, maximum=4).with_timeout(15)
_PATIENCE: dict[str, Any] = {"retry": _RETRY, "timeout": (5, 60)}
_CREDENTIALS = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


def connect(options: Any) -> Store:
    if os.environ.get("STORAGE_EMULATOR_HOST"):
        return CloudStorage(AnonymousCredentials())
    try:
        credentials, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    except DefaultCredentialsError as error:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise UsageError(
                f"the Google credentials are unusable: {error}", _CREDENTIALS
            ) from None
        return CloudStorage(AnonymousCredentials())  # a public bucket needs none
    if options is not None:
        from apache_beam.internal.gcp.auth import get_service_credentials
        from apache_beam.options.pipeline_options import GoogleCloudOptions

        if options.view_as(GoogleCloudOptions).impersonate_service_account:
            credentials = get_service_credentials(options).get_google_auth_credentials()
    return CloudStorage(credentials)


def _info(blob: Any) -> FileInfo:
    # Not `updated`, which moves when only the storage class or other metadata does.
    return FileInfo(
        f"gs://{blob.bucket.name}/{blob.name}", blob.size, blob.time_created.timestamp()
    )


class CloudStorage(Store):
    def __init__(self, credentials: Any) -> None:
        self._anonymous = isinstance(credentials, AnonymousCredentials)
        self._client = Client(project=None, credentials=credentials)
        # It asks about buckets from threads of its own, for traces, long after we have given up.
        self._client._bucket_metadata_cache = None
        self._buckets: set[str] = set()

    def _bucket(self, path: str) -> Any:
        try:
            return self._client.bucket(split(path)[0])
        except (ValueError, IndexError):
            fix = "Write it as gs://BUCKET/NAME."
            raise UsageError("this is no path on Cloud Storage", fix, file=path) from None

    def _blob(self, path: str) -> Any:
        return self._bucket(path).blob(split(path)[1])

    def _need_bucket(self, path: str) -> None:
        """The service answers alike for a missing object and a missing bucket."""
        bucket = self._bucket(path)
        if bucket.name in self._buckets:
            return
        try:
            # A role may have rights to objects alone.
            with suppress(exceptions.Forbidden, exceptions.Unauthorized):
                bucket.reload(**_PATIENCE)
        except exceptions.NotFound:
            raise no_bucket(path) from None
        self._buckets.add(bucket.name)

    def head(self, path: str) -> tuple[FileInfo, str | None] | None:
        blob = self._bucket(path).get_blob(split(path)[1], **_PATIENCE)
        if blob is None:
            self._need_bucket(path)
            return None
        return _info(blob), str(blob.generation)

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        self._need_bucket(prefix)
        fields = "items(name,size,timeCreated),nextPageToken"
        blobs = self._bucket(prefix).list_blobs(prefix=split(prefix)[1], fields=fields, **_PATIENCE)
        return map(_info, blobs)

    def read(self, path: str, start: int, stop: int | None, mark: str | None = None) -> bytes:
        blob = self._blob(path)
        whole = not start and stop is None
        try:
            data = blob.download_as_bytes(
                start=None if whole else start,
                end=None if stop is None else stop - 1,
                raw_download=True,  # or an object marked as gzip would come decompressed
                checksum="auto" if whole else None,
                **_PATIENCE,
            )
        except exceptions.RequestRangeNotSatisfiable:
            return b""
        except exceptions.NotFound:
            self._need_bucket(path)
            raise
        if mark and blob.generation is not None and str(blob.generation) != mark:
            raise http_fault(412, "", path)
        return data

    def put(self, path: str, data: bytes) -> None:
        self._need_bucket(path)
        self._blob(path).upload_from_string(data, "application/octet-stream", **_PATIENCE)

    def upload(self, path: str) -> Upload:
        self._need_bucket(path)
        return _Resumable(self._blob(path), chunk_size=16 << 20, **_PATIENCE)

    def rename(self, source: str, target: str) -> None:
        self._need_bucket(target)
        old, new = self._blob(source), self._blob(target)
        token, _, _ = new.rewrite(old, **_PATIENCE)
        while token:
            token, _, _ = new.rewrite(old, token, **_PATIENCE)
        self._delete(source)

    def _delete(self, path: str) -> None:
        with suppress(exceptions.NotFound):
            self._blob(path).delete(**_PATIENCE)

    def delete(self, paths: Sequence[str]) -> None:
        # Not the client's batches, which neither retry nor pass over a file that has gone.
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(self._delete, paths))

    def fault(self, error: Exception, path: str) -> Exception | None:
        if isinstance(error, exceptions.RetryError):
            return self.fault(error.cause, path) or OSError(errno.EIO, str(error.cause), path)
        if isinstance(error, InvalidResponse):
            error = exceptions.from_http_response(error.response)
        if isinstance(error, exceptions.GoogleAPICallError):
            status = int(error.code or 0)
            if self._anonymous and status in (401, 403):
                return UsageError("no Google credentials were found", _CREDENTIALS, file=path)
            return http_fault(status, error.message, path)
        if isinstance(error, RefreshError):
            what = f"the Google credentials were refused: {error.args[0]}"
            return UsageError(what, _CREDENTIALS, file=path)
        if isinstance(error, GoogleAuthError | DataCorruption):
            return OSError(errno.EIO, str(error), path)
        return None


class _Resumable(BlobWriter):
    def send(self, chunk: bytes) -> None:
        self.write(chunk)

    def finish(self) -> None:
        self.close()

    def abort(self) -> None:
        self.terminate()

    def __del__(self) -> None:
        """A file object closes when it is collected, which here would finish half an upload."""
