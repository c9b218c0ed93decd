"""Code from outside corpusmill, which must be the same in every worker: scripts and plugins."""

import ast
import hashlib
import io
import os
import pickle
import sys
from dataclasses import dataclass
from functools import cache
from importlib import abc, machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

from corpusmill import storage
from corpusmill.runners.code import digest_of, sources
from corpusmill.schemas.errors import UsageError


@dataclass(frozen=True)
class Script(abc.MetaPathFinder, abc.Loader):
    """A Python file, and those beside it that it imports. Their text travels in the job graph."""

    path: str
    files: dict[str, bytes]  # by their paths from its folder

    @classmethod
    def read(cls, path: str) -> Self:
        if not storage.stat(path := storage.absolute(path)):
            raise UsageError("there is no such file", "Check the path.", file=path)
        folder, name = os.path.split(path)
        return cls(path, _with_imports(folder, name))

    @property
    def digest(self) -> str:
        return digest_of(self.files)

    def run(self) -> ModuleType:
        """Runs the text that was read, whatever has become of the files."""
        for name, module in list(sys.modules.items()):
            if isinstance(vars(module).get("__loader__") if module else None, Script):
                del sys.modules[name]
        sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, Script)]
        sys.meta_path.append(self)  # last, so that it hides no installed module
        name = f"corpusmill_script_{self.digest}"
        module = sys.modules[name] = util.module_from_spec(
            self._spec(name, os.path.basename(self.path))
        )
        self.exec_module(module)
        return module

    def find_spec(self, name: str, *_: Any) -> machinery.ModuleSpec | None:
        found = [each for each in _files_of(name) if each in self.files]
        return self._spec(name, found[0]) if found else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        module.__file__ = module.__spec__.origin
        exec(compile(module.__spec__.loader_state, module.__file__, "exec"), vars(module))

    def _spec(self, name: str, file: str) -> machinery.ModuleSpec:
        path, package = os.path.join(os.path.dirname(self.path), file), "/__init__.py" in file
        text = self.files[file]
        return machinery.ModuleSpec(name, self, origin=path, loader_state=text, is_package=package)


CELL = "cell-"  # with a digest, it stands for the module of a function that cannot be imported
_cells: dict[str, bytes] = {}


def remember(function: Any) -> str:
    """Pickles a function with the values that it uses, and gives the name for `pickled`."""
    import cloudpickle

    class Placeless(cloudpickle.Pickler):
        """A cell's file and line differ from run to run, and change nothing."""

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):
                return tuple, ((value.co_code, value.co_consts, value.co_names),)
            return super().reducer_override(value)

    try:
        pickler = Placeless(content := io.BytesIO())
        pickler.dump(function)
        name = CELL + hashlib.sha256(content.getvalue()).hexdigest()[:12]
        _cells[name] = cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError) as error:
        what = f"the function cannot be sent to the workers: {error}"
        raise UsageError(what, "Open such things within the function.") from None
    return name


def pickled(name: str) -> bytes | None:
    return _cells.get(name)


def package_files(module: str) -> dict[str, bytes]:
    """The top-level package that holds a module. Of a lone module, also those that it imports."""
    spec = util.find_spec(module.partition(".")[0]) if module != "__main__" else None
    if spec and spec.submodule_search_locations:
        return sources(Path(next(iter(spec.submodule_search_locations))))
    if not (spec and spec.has_location and spec.origin and spec.origin.endswith(".py")):
        return {}
    folder, name = os.path.split(spec.origin)
    installed = folder.endswith("-packages") or spec.name in sys.stdlib_module_names
    return {name: Path(spec.origin).read_bytes()} if installed else _with_imports(folder, name)


@cache
def package_digest(module: str) -> str:
    return digest_of(package_files(module))


def _with_imports(folder: str, name: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    waiting = [name]
    while waiting:
        file = waiting.pop()
        if file in files or not storage.stat(path := storage.join(folder, file)):
            continue
        files[file] = storage.read_bytes(path)
        try:
            tree = ast.parse(files[file], path)
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", None)
            raise UsageError(f"this is not Python: {error.args[0]}", file=path, line=line) from None
        for node in ast.walk(tree):
            for module in _imported(node, file.split("/")):
                stems = [".".join(module[: n + 1]) for n in range(len(module))]
                waiting += [each for stem in stems for each in _files_of(stem)]
    return dict(sorted(files.items()))


def _imported(node: ast.AST, importer: list[str]) -> list[list[str]]:
    if isinstance(node, ast.Import):
        return [alias.name.split(".") for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    home = (importer[: -node.level] if node.level else []) + (node.module or "").split(".")
    return [[*filter(None, home), alias.name] for alias in node.names]


def _files_of(module: str) -> list[str]:
    stem = module.replace(".", "/")
    return [f"{stem}/__init__.py", f"{stem}.py"]
