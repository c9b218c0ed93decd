"""Which of a job's input files a dataset holds already, under this name or another."""

import os
import posixpath
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from corpusmill import storage
from corpusmill.schemas.addresses import is_address, unmarked
from corpusmill.schemas.compression import SUFFIXES
from corpusmill.schemas.digests import head_digest
from corpusmill.schemas.manifest import Input
from corpusmill.transforms.inputs.digests import digest_inputs
from corpusmill.transforms.readers.helpers.bookkeeping import UNFINISHED
from corpusmill.transforms.readers.helpers.content import Content
from corpusmill.transforms.readers.opening import is_as_listed, opened

_MOST_LENGTHS = 256  # of heads that each new file is compared with, beside its namesakes'
Pair = tuple[Input, Input]  # an input as the manifest has it, and as it is now


@dataclass(frozen=True)
class InputChanges:
    """Each of the job's files is in one list, and so is each of the manifest's."""

    same: list[Pair]  # by content; the path or the time may differ
    changed: list[Pair]  # the content or the split differs
    new: list[Input]
    gone: list[Input]


def compare_inputs(earlier: Sequence[Input], inputs: Sequence[Input]) -> InputChanges:
    """A file with the path, size and time of an earlier input is not opened.

    Any other is read whole only if it has the size or the start of an input that has gone.
    """
    left = _Unmatched(list(earlier), _by_earlier_paths(inputs, earlier))
    same = left.match(lambda file: (file.identity, _stamps(file)), _is_stamped)

    # An input that stands unchanged where it was may have been copied, but not renamed.
    away = {each.identity for each in left.earlier if left.files and not _stands(each)}

    def is_away(before: Input) -> bool:
        return before.identity in away

    sizes = {_sizes(each) for each in left.earlier if is_away(each)}
    names = {(_name(each), _sizes(each)) for each in left.earlier}
    left.amend(
        digest_inputs(
            [f for f in left.files if _sizes(f) in sizes or (_name(f), _sizes(f)) in names]
        )
    )
    same += left.match(lambda file: (file.identity, _content(file)))
    same += left.match(lambda file: (_name(file), _content(file)))
    same += left.match(lambda file: (file.split, _content(file)), is_away)

    vanished = [each for each in left.earlier if is_away(each) and not each.twin]
    starts = _same_starts(vanished, left.files)
    stems = {_stem(each) for each in vanished if not each.head}
    alike = [f for f in left.files if f.identity in starts or _stem(f) in stems]
    left.amend([_with_unpacked(each) for each in digest_inputs(alike) if not each.twin])
    same += left.match(lambda file: (file.split, _unpacked(file)), is_away)

    changed = left.match(lambda file: file.identity)
    changed += left.match(lambda file: file.identity[:2])
    changed += left.match(_content, lambda before: is_away(before) and before.bytes > 0)
    changed += left.match(lambda file: starts.get(file.identity, file.head) or id(file), is_away)
    moves = _moved_folders(same, left.earlier)
    changed += left.match(
        lambda file: (moves.get(_folder(file), _folder(file)), _stem(file)), is_away
    )
    same = [(before, _updated(before, now)) for before, now in same]
    return InputChanges(same, changed, left.files, left.earlier)


@dataclass
class _Unmatched:
    earlier: list[Input]
    files: list[Input]

    def amend(self, files: Sequence[Input]) -> None:
        """Takes these in place of the files that they say more about."""
        known = {each.identity: each for each in files}
        self.files = [known.get(each.identity, each) for each in self.files]

    def match(
        self, key: Callable[[Input], Hashable], eligible: Callable[[Input], bool] = lambda _: True
    ) -> list[Pair]:
        """Takes out the pairs of an eligible earlier input and a file that have the same key."""
        waiting: dict[Hashable, deque[Input]] = defaultdict(deque)
        for before in filter(eligible, self.earlier if self.files else ()):
            waiting[key(before)].append(before)
        pairs, files = [], []
        for now in self.files:
            if waiting and (alike := waiting.get(key(now))):
                pairs.append((alike.popleft(), now))
            else:
                files.append(now)
        taken = {id(before) for before, _ in pairs}
        self.earlier = [each for each in self.earlier if id(each) not in taken]
        self.files = files
        return pairs


def _by_earlier_paths(inputs: Sequence[Input], earlier: Sequence[Input]) -> list[Input]:
    """A link to an earlier input takes that input's path, so that an edit to it is seen."""
    known = {each.path for each in earlier}

    def followed(file: Input) -> Input:
        if file.path in known or not os.path.islink(file.path):
            return file
        target = os.path.realpath(file.path)
        return file.model_copy(update={"path": target}) if target in known else file

    return [followed(each) for each in inputs]


def _stands(before: Input) -> bool:
    """Whether it is still where it was, as it was.

    A link is only a name, so it does not count. Nor does an address, whose signature is not kept.
    """
    asked = not (os.path.islink(before.path) or is_address(before.path))
    now = storage.stat(before.path) if asked else None
    return bool(now and is_as_listed(before, now)) and (not before.twin or _stands(before.twin))


def _same_starts(vanished: Sequence[Input], files: Sequence[Input]) -> dict[Hashable, str]:
    """By identity, for each file that begins as one of those did: that one's `head`."""
    heads = {each.head for each in vanished}
    lengths: dict[Hashable, set[int]] = defaultdict(set)
    for each in vanished:
        if each.head:
            lengths[_stem(each)].add(int(each.head.partition(":")[0]))
    usual = sorted(set[int]().union(*lengths.values()))[-_MOST_LENGTHS:]

    def start(file: Input) -> str | None:
        with opened(file) as source:
            head = Content.of(source).head
        for length in sorted({*usual, *lengths.get(_stem(file), ())}, reverse=True):
            # A header alone says nothing of the rows below it.
            if (digest := head_digest(head[:length])) in heads and (
                b"\n" in head[:length].strip() or head.startswith(b"{") or length > 1000
            ):
                return digest
        return None

    files = [each for each in files if usual and not each.twin]
    found = storage.each(start, files, *(each.path for each in files))
    return {file.identity: head for file, head in zip(files, found, strict=True) if head}


def _with_unpacked(file: Input) -> Input:
    with opened(file) as source:
        content = Content.of(source)
        while not content.direct and content.read(1 << 24):
            pass
    return file.model_copy(update={"unpacked": source.unpacked})


def _moved_folders(same: Sequence[Pair], unmatched: Sequence[Input]) -> dict[str, str]:
    """Each new folder's old one, where at least half of the old one's files have gone to it."""
    moved = Counter(
        (_folder(before), _folder(now))
        for before, now in same
        if before.bytes and _stem(before) == _stem(now) and _folder(before) != _folder(now)
    )
    missing = Counter(map(_folder, unmatched))
    return {new: old for (old, new), count in moved.items() if count >= missing[old]}


def _updated(before: Input, now: Input) -> Input:
    """The manifest's entry for a file of the same content: `before` itself, if that holds."""
    read_as = before.read_as or before.path
    update = {
        **{name: getattr(now, name) for name in ("path", "bytes", "modified", "etag", "subfolder")},
        "source": now.source,
        "digest": now.digest or before.digest,
        "unpacked": before.unpacked
        if _content(now) == _content(before) or not now.digest
        else now.unpacked,
        "read_as": None if read_as == now.path else read_as,
        "twin": before.twin and now.twin and _updated(before.twin, now.twin),
    }
    same = all(getattr(before, name) == value for name, value in update.items())
    return before if same else before.model_copy(update=update)


def _name(file: Input) -> Hashable:
    return file.split, unmarked(file.path).rpartition("/")[2]


def _folder(file: Input) -> str:
    return file.path.rpartition("/")[0]


def _stem(file: Input) -> Hashable:
    """Its name, without the suffix of a compressed file or of one that is still being written."""
    paths = (UNFINISHED.sub("", each.path).rpartition("/")[2] for each in file.files)
    pairs = map(posixpath.splitext, paths)
    return tuple(stem if suffix.lower() in SUFFIXES else stem + suffix for stem, suffix in pairs)


def _sizes(file: Input) -> Hashable:
    return tuple(each.bytes for each in file.files)


def _stamps(file: Input) -> Hashable:
    return tuple((each.bytes, each.modified, each.etag) for each in file.files)


def _is_stamped(file: Input) -> bool:
    """A server that gives no time and no ETag leaves only the content to go by."""
    return all(each.modified or each.etag or not is_address(each.path) for each in file.files)


def _content(file: Input) -> Hashable:
    return tuple((each.bytes, each.digest) for each in file.files)


def _unpacked(file: Input) -> Hashable:
    return tuple(each.unpacked or f"{each.bytes}:{each.digest}" for each in file.files)
