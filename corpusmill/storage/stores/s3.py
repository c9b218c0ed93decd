"""Amazon S3, and the servers that speak its protocol."""

import base64
import contextlib
import errno
import hashlib
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import boto3
import botocore
from botocore import exceptions
from botocore.config import Config
from urllib3.exceptions import HTTPError

from corpusmill.schemas.errors import UsageError
from corpusmill.storage import store
from corpusmill.storage.store import NO_ANSWER, FileInfo, StatusError, Store, Upload, split

MOST_COPIED = 1 << 30  # by one request, which must answer before it times out
_DELETES = 1000  # the most that one request takes
_NO_ANSWER = (
    *(exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError),
    *(exceptions.ChecksumError, exceptions.FlexibleChecksumError, HTTPError),
    *(exceptions.CredentialRetrievalError, exceptions.MetadataRetrievalError),
)
# What these codes mean, whichever status they come under.
_STATUSES = {
    **dict.fromkeys(
        ("ConditionalRequestConflict", "BadDigest", "XAmzContentChecksumMismatch"), 503
    ),
    **{"RequestTimeout": 408, "InternalError": 500, "NotImplemented": 501},
}
_MARK = "corpusmill-upload"  # metadata that tells which upload made an object
_NO_CREDENTIALS = (
    "no AWS credentials were found",
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, here and on the workers.",
)


def connect(options: Any, scheme: str) -> Store:
    settings = {}
    if options is not None:
        from apache_beam.io.aws.clients.client_options import get_client_kwargs
        from apache_beam.options.pipeline_options import S3Options

        settings = get_client_kwargs(options, S3Options)
    try:
        return S3(settings)
    except _NO_ANSWER as error:
        raise OSError(errno.EIO, f"The AWS credentials could not be fetched ({error})") from error
    except (exceptions.BotoCoreError, ValueError) as error:
        fix = "Check the AWS_ variables, ~/.aws/config and the --s3_ options."
        raise UsageError(f"S3 is not set up right: {error}", fix) from error


def _object(path: str, version: str | None = None) -> dict[str, str]:
    bucket, key = split(path)
    condition = {} if version is None else {"IfMatch": version} if version else {"IfNoneMatch": "*"}
    return {"Bucket": bucket, "Key": key, **condition}


def _info(path: str, size: int, item: dict[str, Any]) -> FileInfo:
    # A listing may have milliseconds, which the header of a single object never has.
    return FileInfo(path, size, float(int(item["LastModified"].timestamp())), item.get("ETag", ""))


def _add_md5(request: Any, **_: Any) -> None:
    """Some servers want it on DeleteObjects, where boto3 sends a CRC alone."""
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


class S3(Store):
    def __init__(self, settings: dict[str, Any]) -> None:
        session = boto3.session.Session()
        if not (settings.get("aws_access_key_id") or session.get_credentials()):
            self.no_credentials = _NO_CREDENTIALS
        self.most_attempts = int(os.environ.get("AWS_MAX_ATTEMPTS", self.most_attempts))
        config = Config(
            connect_timeout=5,
            read_timeout=store.TIMEOUT,
            max_pool_connections=32,
            retries={"total_max_attempts": 1},
            signature_version=botocore.UNSIGNED if self.no_credentials else None,
        )
        self._client = session.client("s3", config=config, **settings)
        self._client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)

    def check_bucket(self, path: str) -> None:
        self._client.head_bucket(Bucket=split(path)[0])

    def head(self, path: str) -> FileInfo:
        item = self._client.head_object(**_object(path))
        return _info(path, item["ContentLength"], item)

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        bucket, key = split(prefix)
        directory = bucket.endswith("--x-s3")  # these list only whole folders, and in no order
        start = key[: key.rfind("/") + 1] if directory else key
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start)
        items = (x for page in pages for x in page.get("Contents", ()) if x["Key"].startswith(key))
        for item in sorted(items, key=lambda x: x["Key"]) if directory else items:
            yield _info(f"s3://{bucket}/{item['Key']}", item["Size"], item)

    def read(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        part = {"Range": store.byte_range(start, stop)} if start or stop else {}
        return self._client.get_object(**_object(path, version), **part)["Body"].read()

    def put(self, path: str, data: bytes, version: str | None) -> None:
        self._change(self._client.put_object, path, version, Body=data)

    def _change(self, request: Any, path: str, version: str | None, **more: Any) -> None:
        """Ceph, and so DigitalOcean Spaces, takes an ETag only without its quotes."""
        try:
            request(**_object(path, version), **more)
        except exceptions.ClientError as error:
            refused = error.response["ResponseMetadata"]["HTTPStatusCode"] == 412
            if not (refused and version and self.head(path).version == version):
                raise
            request(**_object(path, version.strip('"')), **more)

    def upload(self, path: str) -> Upload:
        # botocore adds a CRC to each part unless told not to, and the upload must declare it.
        summed = self._client.meta.config.request_checksum_calculation == "when_supported"

        def send(chunk: bytes, **part: Any) -> Any:
            return self._client.upload_part(**part, **checksum, Body=chunk)

        checksum = {"ChecksumAlgorithm": "CRC32"} if summed else {}
        return self._multipart(path, send, checksum)

    def copy(self, source: str, target: str) -> None:
        # Not boto3's managed copy, which SeaweedFS refuses for a file that was sent by parts.
        size, origin = self.head(source).size, {"CopySource": _object(source)}
        if size <= MOST_COPIED:
            self._client.copy_object(**_object(target), **origin)
            return

        def send(start: int, **part: Any) -> Any:
            part["CopySourceRange"] = store.byte_range(start, min(start + MOST_COPIED, size))
            return self._client.upload_part_copy(**part, **origin)["CopyPartResult"]

        with self._multipart(target, send, {}) as add:
            for start in range(0, size, MOST_COPIED):
                add(start)

    @contextlib.contextmanager
    def _multipart(self, path: str, send: Any, checksum: Any) -> Iterator[Callable[[Any], None]]:
        client, parts = self._client, list[dict[str, Any]]()
        mark = uuid.uuid4().hex
        opening = _object(path) | checksum | {"Metadata": {_MARK: mark}}
        started = self.call(path, client.create_multipart_upload, **opening)
        upload = _object(path) | {"UploadId": started["UploadId"]}
        marks = ("ETag", "ChecksumCRC32") if checksum else ("ETag",)

        def add(content: Any) -> None:
            number = {"PartNumber": len(parts) + 1}
            answer = self.call(path, send, content, **upload, **number)
            parts.append(number | {name: answer[name] for name in marks if name in answer})

        try:
            yield add
            whole = {"MultipartUpload": {"Parts": parts}}
            try:
                self.call(path, client.complete_multipart_upload, **upload, **whole)
            except FileNotFoundError:  # MinIO forgets an upload whose answer was lost
                stored = self.call(path, client.head_object, **_object(path))["Metadata"]
                if mark not in stored.values():
                    raise
        except BaseException:
            with contextlib.suppress(Exception):  # the error that led here matters more
                client.abort_multipart_upload(**upload)
            raise

    def delete(self, path: str, version: str | None) -> None:
        self._change(self._client.delete_object, path, version)

    def delete_many(self, paths: Sequence[str]) -> None:
        for first in range(0, len(paths), _DELETES):
            self.call(paths[first], self._delete_batch, paths[first : first + _DELETES])

    def _delete_batch(self, paths: Sequence[str]) -> None:
        batch = {"Objects": [{"Key": split(path)[1]} for path in paths], "Quiet": True}
        answer = self._client.delete_objects(Bucket=split(paths[0])[0], Delete=batch)
        for failed in answer.get("Errors", ()):
            if (code := failed.get("Code")) != "NoSuchKey":
                status = 503 if code in ("SlowDown", "InternalError") else 403
                raise StatusError(status, f"{failed['Key']} was not deleted: {code}")

    def headers(self, error: Exception) -> Mapping[str, str]:
        answer = error.response if isinstance(error, exceptions.ClientError) else {}
        return answer.get("ResponseMetadata", {}).get("HTTPHeaders", {})

    def status(self, error: Exception) -> tuple[int, str] | None:
        if isinstance(error, exceptions.ClientError):
            said = error.response.get("Error", {})
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", NO_ANSWER)
            return _STATUSES.get(said.get("Code"), status), said.get("Message") or str(error)
        if isinstance(error, _NO_ANSWER) and not store.is_untrusted(error):
            return NO_ANSWER, str(error)
        if isinstance(error, exceptions.BotoCoreError):
            fix = "Check the path, the AWS_ variables and the --s3_ options."
            raise UsageError(f"the request to S3 could not be made: {error}", fix) from error
        return None
