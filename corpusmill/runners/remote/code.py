"""The running copy of corpusmill as a wheel for the workers, and the proof that they have it."""

import base64
import hashlib
import os
import re
import tomllib
import zipfile
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from typing import Any

from apache_beam.pipeline import PipelineVisitor
from packaging.requirements import Requirement
from packaging.version import Version

import corpusmill
from corpusmill.runners.code import PACKAGE, code_digest, digest_of, sources
from corpusmill.runners.user_code import package_digest, package_files
from corpusmill.schemas.errors import CorpusmillError, UsageError

_FIX = "Build their image from the same source, or add --ship_code."
_EXTRAS = "arrayrecord", "aws", "azure", "crawl", "gcp", "neural", "score"
_WHEEL = "Wheel-Version: 1.0\nGenerator: corpusmill\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


class SameCode(PipelineVisitor):
    """Makes every step refuse a worker with other code, which could write other bytes."""

    def __init__(self, modules: Sequence[str] = ()) -> None:
        self._outside = {module: package_digest(module) for module in modules}

    def visit_transform(self, node: Any) -> None:
        stage: Any = getattr(node.transform, "fn", None)
        if hasattr(stage, "worker_checks"):
            stage.worker_checks.append(partial(_expect_code, code_digest(), self._outside))


def _expect_code(submitted: str, outside: dict[str, str]) -> None:
    if (own := code_digest()) != submitted:
        what = f"the workers have corpusmill {own}, and the job was sent by {submitted}"
        raise CorpusmillError(what, _FIX)
    for module, sent in outside.items():
        if (own := package_digest(module)) != sent:
            what = f"the workers have {module} {own}, and the job was sent by {sent}"
            raise CorpusmillError(what, "Take that package out of their image, or update it.")


def code_fault(report: str) -> CorpusmillError | None:
    """The error in a runner's report, where workers with the wrong code could not leave one."""
    if found := re.search(r"the workers have \S+ \S+, and the job was sent by [\w.+]+", report):
        return CorpusmillError(found[0], _FIX)
    if found := re.search(r"No module named '(\w+)'", report):
        fix = _FIX if found[1] == "corpusmill" else "Install it there, or add --requirements_file."
        return CorpusmillError(f"the workers do not have {found[1]}", fix)
    if "No client connected within timeout" in report:  # all that Flink may say of a failed import
        what = "a worker failed as it started, most often because it cannot import corpusmill"
        return CorpusmillError(what, f"The workers' log has the cause. {_FIX}")
    return None


def _requirements() -> list[str]:
    """Pinned to the versions in use here, since the same bytes need the same libraries.

    A file's format shows only when it is read, so the workers get each extra that is installed.
    """
    try:
        declared = metadata.requires("corpusmill") or []
    except metadata.PackageNotFoundError:  # a checkout on the path
        project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
        extras = project["optional-dependencies"]
        declared = project["dependencies"]
        declared += [f"{need}; extra == '{name}'" for name in _EXTRAS for need in extras[name]]
    pins = _pinned(declared)
    for extra in _EXTRAS:
        needs = [x for x in _needs(declared, extra) if x.marker and x.name != "apache-beam"]
        if all(map(_pin, needs)):
            pins += [pin for need in needs if (pin := _pin(need))]
    return list(dict.fromkeys(pins))


def _needs(declared: Sequence[str], extra: str = "") -> list[Requirement]:
    needs = (Requirement(each) for each in declared)
    return [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]


def _pinned(declared: Sequence[str]) -> list[str]:
    return [_pin(need) or str(need) for need in _needs(declared)]


def _pin(need: Requirement) -> str | None:
    extras = f"[{','.join(sorted(need.extras))}]" if need.extras else ""
    try:
        return f"{need.name}{extras}=={Version(metadata.version(need.name)).public}"
    except metadata.PackageNotFoundError:
        return None


def write_wheel(folder: str) -> str:
    """An installed copy has no setup.py to build from, so its files are packed as they stand."""
    return _wheel(folder, "corpusmill", corpusmill.__version__, sources(), _requirements())


def write_plugins(folder: str, modules: Sequence[str]) -> str:
    """A wheel of these modules' packages, with their entry points and their requirements."""
    if "__main__" in modules:
        what = "a recipe or a step is defined in the main program, which workers cannot import"
        raise UsageError(what, "Move it to a module of its own.")
    files = {name: data for module in modules for name, data in package_files(module).items()}
    tops = {module.partition(".")[0] for module in modules}
    points: dict[str, str] = {}
    needs: set[str] = set()
    for point in (point for each in metadata.distributions() for point in each.entry_points):
        if point.group.startswith("corpusmill.") and point.module.partition(".")[0] in tops:
            listed = points.get(point.group, f"[{point.group}]\n")
            points[point.group] = f"{listed}{point.name} = {point.value}\n"
            needs.update(_pinned(point.dist.requires or []) if point.dist else ())
    needs = {need for need in needs if Requirement(need).name != "corpusmill"}
    version = f"0+{digest_of(files)}"
    files[f"corpusmill_plugins-{version}.dist-info/entry_points.txt"] = "".join(
        points.values()
    ).encode()
    return _wheel(folder, "corpusmill_plugins", version, files, sorted(needs))


def _wheel(folder: str, name: str, version: str, files: dict[str, bytes], needs: list[str]) -> str:
    info = f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Dist: {need}" for need in needs]
    files[f"{info}/METADATA"] = "".join(f"{field}\n" for field in fields).encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    path = os.path.join(folder, f"{name}-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for file, data in files.items():
            entry = zipfile.ZipInfo(file)  # with no time, so that a runner can cache it
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
