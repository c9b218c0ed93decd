"""The one place where data crosses between workers by key."""

import uuid
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import apache_beam as beam
import msgspec

from corpusmill import storage
from corpusmill.transforms.engine.buckets import Parcels
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.stage import Apply

_Place: TypeAlias = tuple[str, int, int]  # a file's name or a key, an offset, and a length
# A prime, so that numbers in any even steps are spread over all of them.
_ROUTES = 31
_MOST_CARRIED = 32 << 10


class Exchange(beam.PTransform):
    """Lists of (key, bytes) in, from one collection or a tuple of them; (key, an iterable of
    its bytes in no order) out.

    The local runner holds all that crosses a GroupByKey or a Flatten in one process's memory.
    So there the bytes wait in files, as do the lists of their places, and what crosses is
    one reference for each sender and route, however many keys there are.

    A cluster carries the bytes, but for large parcels, which wait in files there too: Flink
    fails on an element that outgrows its sort buffer.

    A checkpoint empties the usual folder, so an exchange that does not lead to it needs another.
    """

    def __init__(self, plan: Plan, folder: str = "exchange") -> None:
        super().__init__()
        self._plan, self._folder = plan, folder

    def expand(self, given: Any) -> beam.PCollection:
        work, folder = self._plan.work, self._plan.path(self._folder)
        send, receive = (spill, fetch) if self._plan.local else (post, collect)
        sent = [
            parcels | f"Send {n}" >> Apply(work, send, folder) | f"Key {n}" >> beam.Map(_pair)
            for n, parcels in enumerate(given if isinstance(given, tuple) else [given])
        ]
        keyed = sent | beam.Flatten() if len(sent) > 1 else sent[0]
        return keyed | beam.GroupByKey() | Apply(work, receive, folder)


def _pair(parcel: Any) -> tuple[str, Any]:
    return parcel


def _new_name() -> str:
    """Returns a new file name in one of 16 folders, which can then be listed in parallel."""
    name = uuid.uuid4().hex
    return f"{name[0]}/{name[1:]}"


def post(parcels: Parcels, folder: str) -> Iterator[tuple[str, bytes | _Place]]:
    yield from (parcel for parcel in parcels if len(parcel[1]) <= _MOST_CARRIED)
    if large := [parcel for parcel in parcels if len(parcel[1]) > _MOST_CARRIED]:
        name, offset = _new_name(), 0
        with storage.create(storage.join(folder, name)) as stream:
            stream.writelines(data for _, data in large)
        for key, data in large:
            yield key, (name, offset, len(data))
            offset += len(data)


def collect(group: tuple[str, Iterable[bytes | _Place]], folder: str) -> Iterator[tuple[str, Any]]:
    yield group[0], _Collected(group[1], folder)


class _Collected:
    def __init__(self, posted: Iterable[bytes | _Place], folder: str) -> None:
        self._posted, self._folder = posted, folder

    def __iter__(self) -> Iterator[bytes]:
        for each in self._posted:
            if isinstance(each, bytes):
                yield each
            else:
                yield storage.read_bytes(storage.join(self._folder, each[0]), *each[1:])


def spill(parcels: Parcels, folder: str) -> Iterator[tuple[str, _Place]]:
    name, offset = _new_name(), 0
    routes: dict[int, list[_Place]] = {}
    references = []
    with storage.create(storage.join(folder, name)) as stream:
        for key, data in parcels:
            route = int(key.rpartition("/")[2]) % _ROUTES
            routes.setdefault(route, []).append((key, offset, len(data)))
            offset += stream.write(data)
        for route, places in routes.items():
            listed = msgspec.json.encode(places)
            references.append((str(route), (name, offset, len(listed))))
            offset += stream.write(listed)
    yield from references


def fetch(route: tuple[str, Iterable[_Place]], folder: str) -> Iterator[tuple[str, "_Fetched"]]:
    paths: list[str] = []
    by_key: dict[str, _Fetched] = {}
    for name, *span in route[1]:
        paths.append(storage.join(folder, name))
        for key, offset, size in msgspec.json.decode(storage.read_bytes(paths[-1], *span)):
            by_key.setdefault(key, _Fetched(paths)).places.extend((len(paths) - 1, offset, size))
    yield from by_key.items()


class _Fetched:
    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self.places = array("q")  # by threes: the file's number, an offset and a length

    def __iter__(self) -> Iterator[bytes]:
        for at in range(0, len(self.places), 3):
            number, offset, size = self.places[at : at + 3]
            yield storage.read_bytes(self._paths[number], offset, size)
