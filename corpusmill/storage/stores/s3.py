"""Amazon S3, and the servers that speak its protocol."""

import errno
import os
from collections.abc import Iterator, Sequence
from typing import Any

import boto3
import botocore
from botocore import exceptions
from botocore.config import Config

from corpusmill.schemas.errors import UsageError
from corpusmill.storage import FileInfo
from corpusmill.storage.stores.store import Store, Upload, aborting, http_fault, no_bucket, split

MOST_COPIED = 1 << 30  # by one request, which must answer before it times out
_ATTEMPTS = 4
_DELETES = 1000  # the most that one request takes
_CUT_BODY = (
    exceptions.IncompleteReadError,
    exceptions.ResponseStreamingError,
    exceptions.ReadTimeoutError,
)
_CREDENTIALS = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, here and on the workers."
)


def connect(options: Any) -> Store:
    settings = {}
    if options is not None:
        from apache_beam.io.aws.clients.client_options import get_client_kwargs
        from apache_beam.options.pipeline_options import S3Options

        settings = get_client_kwargs(options, S3Options)
    try:
        return S3(settings)
    except (exceptions.BotoCoreError, ValueError) as error:
        fix = "Check the AWS_ variables, ~/.aws/config and the --s3_ options."
        raise UsageError(f"S3 is not set up right: {error}", fix) from error


def _object(path: str) -> dict[str, str]:
    bucket, key = split(path)
    return {"Bucket": bucket, "Key": key}


def _status(error: Any) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _seconds(item: dict[str, Any]) -> float:
    # A listing may have milliseconds, which the header of a single object never has.
    return float(int(item["LastModified"].timestamp()))


class S3(Store):
    def __init__(self, settings: dict[str, Any]) -> None:
        session = boto3.session.Session()
        # A public bucket needs no credentials.
        self._anonymous = not (settings.get("aws_access_key_id") or session.get_credentials())
        attempts = int(os.environ.get("AWS_MAX_ATTEMPTS", _ATTEMPTS))
        config = Config(
            connect_timeout=5,
            max_pool_connections=32,
            retries={"mode": "standard", "total_max_attempts": attempts},
            signature_version=botocore.UNSIGNED if self._anonymous else None,
        )
        self._client = session.client("s3", config=config, **settings)
        self._buckets: set[str] = set()

    def _need_bucket(self, path: str) -> None:
        """HEAD answers alike for a missing key and bucket, and some servers make one on a PUT."""
        bucket = split(path)[0]
        if bucket in self._buckets:
            return
        try:
            self._client.head_bucket(Bucket=bucket)
        except exceptions.ClientError as error:
            if _status(error) == 404:
                raise no_bucket(path) from None
            if _status(error) != 403:  # a role may have rights to one folder alone
                raise
        self._buckets.add(bucket)

    def head(self, path: str) -> tuple[FileInfo, str | None] | None:
        try:
            item = self._client.head_object(**_object(path))
        except exceptions.ClientError as error:
            if _status(error) != 404:
                raise
            self._need_bucket(path)
            return None
        return FileInfo(path, item["ContentLength"], _seconds(item)), item.get("ETag")

    def listing(self, prefix: str) -> Iterator[FileInfo]:
        bucket, key = split(prefix)
        self._need_bucket(prefix)
        for page in self._client.get_paginator("list_objects_v2").paginate(
            Bucket=bucket, Prefix=key
        ):
            for item in page.get("Contents", ()):
                yield FileInfo(f"s3://{bucket}/{item['Key']}", item["Size"], _seconds(item))

    def read(self, path: str, start: int, stop: int | None, mark: str | None = None) -> bytes:
        request = _object(path) | ({"IfMatch": mark} if mark else {})
        if start or stop is not None:
            request["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"
        tries = _ATTEMPTS
        while True:
            try:
                body = self._client.get_object(**request)["Body"]
            except exceptions.ClientError as error:
                if _status(error) == 416:  # the range starts past the end
                    return b""
                raise
            try:
                return body.read()
            except _CUT_BODY:  # botocore retries a request, but not the reading of its answer
                tries -= 1
                if not tries:
                    raise

    def put(self, path: str, data: bytes) -> None:
        self._need_bucket(path)
        self._client.put_object(**_object(path), Body=data)

    def upload(self, path: str) -> Upload:
        self._need_bucket(path)
        # botocore adds a CRC to each part unless told not to, and the upload must declare it.
        checksum = self._client.meta.config.request_checksum_calculation == "when_supported"
        return _Multipart(self._client, path, checksum=checksum)

    def rename(self, source: str, target: str) -> None:
        self._need_bucket(target)
        size = self._client.head_object(**_object(source))["ContentLength"]
        # Not boto3's managed copy, which SeaweedFS refuses for a file that was sent by parts.
        if size <= MOST_COPIED:
            self._client.copy_object(**_object(target), CopySource=_object(source))
        else:
            with aborting(_Multipart(self._client, target, checksum=False)) as upload:
                for start in range(0, size, MOST_COPIED):
                    upload.copy(source, start, min(start + MOST_COPIED, size))
                upload.finish()
        self._client.delete_object(**_object(source))

    def delete(self, paths: Sequence[str]) -> None:
        bucket = split(paths[0])[0]
        for first in range(0, len(paths), _DELETES):
            keys = [{"Key": split(path)[1]} for path in paths[first : first + _DELETES]]
            answer = self._client.delete_objects(
                Bucket=bucket, Delete={"Objects": keys, "Quiet": True}
            )
            for failed in answer.get("Errors", ()):
                if failed.get("Code") != "NoSuchKey":
                    what = f"Could not delete it ({failed.get('Message')})"
                    raise OSError(errno.EIO, what, f"s3://{bucket}/{failed['Key']}")

    def fault(self, error: Exception, path: str) -> Exception | None:
        if isinstance(error, exceptions.ClientError):
            detail = error.response.get("Error", {})
            if detail.get("Code") == "NoSuchBucket":
                return no_bucket(path)
            if self._anonymous and _status(error) in (401, 403):
                return UsageError("no AWS credentials were found", _CREDENTIALS, file=path)
            return http_fault(_status(error), detail.get("Message") or str(error), path)
        if isinstance(error, exceptions.ParamValidationError):
            return UsageError("this is no path on S3", "Write it as s3://BUCKET/KEY.", file=path)
        if isinstance(error, exceptions.BotoCoreError):
            return OSError(errno.EIO, str(error), path)
        return None


class _Multipart:
    def __init__(self, client: Any, path: str, *, checksum: bool) -> None:
        self._client = client
        self._checksum = {"ChecksumAlgorithm": "CRC32"} if checksum else {}
        started = client.create_multipart_upload(**_object(path), **self._checksum)
        self._upload = _object(path) | {"UploadId": started["UploadId"]}
        self._parts: list[dict[str, Any]] = []

    def _next(self) -> dict[str, Any]:
        return self._upload | {"PartNumber": len(self._parts) + 1}

    def _keep(self, answer: dict[str, Any]) -> None:
        marks = ("ETag", "ChecksumCRC32") if self._checksum else ("ETag",)
        part = {mark: answer[mark] for mark in marks if mark in answer}
        self._parts.append(part | {"PartNumber": len(self._parts) + 1})

    def send(self, chunk: bytes) -> None:
        self._keep(self._client.upload_part(**self._next(), **self._checksum, Body=chunk))

    def copy(self, source: str, start: int, stop: int) -> None:
        answer = self._client.upload_part_copy(
            **self._next(), CopySource=_object(source), CopySourceRange=f"bytes={start}-{stop - 1}"
        )
        self._keep(answer["CopyPartResult"])

    def finish(self) -> None:
        self._client.complete_multipart_upload(
            **self._upload, MultipartUpload={"Parts": self._parts}
        )

    def abort(self) -> None:
        self._client.abort_multipart_upload(**self._upload)
