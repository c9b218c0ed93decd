"""The running copy of corpusmill as a wheel for the workers, and the proof that they have it."""

import base64
import hashlib
import os
import re
import tomllib
import zipfile
from functools import partial
from importlib import metadata
from typing import Any

from apache_beam.pipeline import PipelineVisitor
from packaging.requirements import Requirement
from packaging.version import Version

import corpusmill
from corpusmill.runners.code import PACKAGE, code_digest, sources
from corpusmill.schemas.errors import CorpusmillError
from corpusmill.transforms.stage import Stage

_FIX = "Build their image from the same source, or add --ship_code."
_WHEEL = "Wheel-Version: 1.0\nGenerator: corpusmill\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


class SameCode(PipelineVisitor):
    """Makes every step refuse a worker with other code, which could write other bytes."""

    def visit_transform(self, node: Any) -> None:
        if isinstance(stage := getattr(node.transform, "fn", None), Stage):
            stage.checks.append(partial(_expect_code, code_digest()))


def _expect_code(submitted: str) -> None:
    if (own := code_digest()) != submitted:
        what = f"the workers have corpusmill {own}, and the job was sent by {submitted}"
        raise CorpusmillError(what, _FIX)


def code_fault(report: str) -> CorpusmillError | None:
    """The error in a runner's report, where workers with the wrong code could not leave one."""
    if found := re.search(
        r"the workers have corpusmill \S+, and the job was sent by [\w.+]+", report
    ):
        return CorpusmillError(found[0], _FIX)
    if "No module named 'corpusmill'" in report:
        return CorpusmillError("the workers do not have corpusmill", _FIX)
    return None


def _requirements() -> list[str]:
    """Pinned to the versions in use here, since the same bytes need the same libraries."""
    try:
        declared = metadata.requires("corpusmill") or []
    except metadata.PackageNotFoundError:  # a checkout on the path
        project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))
        declared = project["project"]["dependencies"]
    pinned = []
    for need in map(Requirement, declared):
        if need.marker is None or need.marker.evaluate({"extra": ""}):
            pinned.append(_pin(need.name) or str(need))
    clients = "boto3", "google-cloud-storage", "azure-storage-blob", "azure-identity"
    return pinned + [pin for pin in map(_pin, clients) if pin]


def _pin(name: str) -> str | None:
    try:
        return f"{name}=={Version(metadata.version(name)).public}"
    except metadata.PackageNotFoundError:
        return None


def write_wheel(folder: str) -> str:
    """An installed copy has no setup.py to build from, so its files are packed as they stand."""
    version = corpusmill.__version__
    info = f"corpusmill-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", "Name: corpusmill", f"Version: {version}"]
    fields += [f"Requires-Dist: {need}" for need in _requirements()]
    files = sources()
    files[f"{info}/METADATA"] = "".join(f"{field}\n" for field in fields).encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    path = os.path.join(folder, f"corpusmill-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # with no time, so that a runner can cache it
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
