"""Which of a job's input files a dataset holds already, under this name or another."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from corpusmill import storage
from corpusmill.schemas.manifest import Input
from corpusmill.transforms.input_digests import digest_inputs
from corpusmill.transforms.inputs import finished_name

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

    Any other is read only if it has the size of an earlier input that is not accounted for.
    """
    left = _Unmatched(list(earlier), _by_earlier_paths(inputs, earlier))
    same = left.match(lambda file: (file.identity, _stamps(file)))

    # An input that stands unchanged where it was may have been copied, but not renamed.
    away = {each.identity for each in left.earlier if left.files and not _stands(each)}

    def has_digest(before: Input) -> bool:
        return before.digest is not None

    def may_be_renamed(before: Input) -> bool:
        return has_digest(before) and before.identity in away

    sizes = {_sizes(each) for each in left.earlier if may_be_renamed(each)}
    names = {(_name(each), _sizes(each)) for each in left.earlier if has_digest(each)}
    doubtful = [f for f in left.files if _sizes(f) in sizes or (_name(f), _sizes(f)) in names]
    digested = {each.identity: each for each in digest_inputs(doubtful)}
    left.files = [digested.get(each.identity, each) for each in left.files]

    same += left.match(lambda file: (file.identity, _content(file)), has_digest)
    same += left.match(lambda file: (_name(file), _content(file)), has_digest)
    same += left.match(lambda file: (file.split, _content(file)), may_be_renamed)
    # Format 1 has no digests. There a link is followed, and a move is told by name, size and time.
    same += left.match(_target, lambda before: not has_digest(before))
    same += left.match(
        lambda file: (_name(file), _stamps(file)), lambda old: not has_digest(old), _start_alike
    )

    changed = left.match(lambda file: file.identity)
    changed += left.match(lambda file: file.identity[:2])
    changed += left.match(_content, lambda before: may_be_renamed(before) and before.bytes > 0)
    changed += left.match(_finished_paths, lambda before: before.identity in away)
    same = [(before, _updated(before, now)) for before, now in same]
    return InputChanges(same, changed, left.files, left.earlier)


@dataclass
class _Unmatched:
    earlier: list[Input]
    files: list[Input]

    def match(
        self,
        key: Callable[[Input], Hashable],
        eligible: Callable[[Input], bool] = lambda before: True,
        confirm: Callable[[Input, Input], bool] = lambda before, now: True,
    ) -> list[Pair]:
        """Takes out the pairs of an eligible earlier input and a file that have the same key."""
        waiting: dict[Hashable, deque[Input]] = defaultdict(deque)
        for before in filter(eligible, self.earlier if self.files else ()):
            waiting[key(before)].append(before)
        pairs, files = [], []
        for now in self.files:
            alike = waiting and waiting.get(key(now))
            if alike and confirm(alike[0], now):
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
    """Whether it is still where it was, as it was. A link is only a name, so it does not count."""
    now = None if os.path.islink(before.path) else storage.stat(before.path)
    if now is None or (now.size, now.modified) != (before.bytes, before.modified):
        return False
    return before.twin is None or _stands(before.twin)


def _start_alike(before: Input, now: Input) -> bool:
    if storage.stat(before.path) is None:
        return True
    return len({storage.read_bytes(each.path, 0, 1 << 20) for each in (before, now)}) == 1


def _updated(before: Input, now: Input) -> Input:
    """The manifest's entry for a file of the same content: `before` itself, if that holds."""
    twin = before.twin and now.twin and _updated(before.twin, now.twin)
    place = now.path, now.modified, now.subfolder
    if twin is before.twin and place == (before.path, before.modified, before.subfolder):
        return before
    read_as = before.digest and (before.read_as or before.path)
    kept = {"digest": before.digest, "removed": before.removed, "twin": twin}
    return now.model_copy(update=kept | {"read_as": None if read_as == now.path else read_as})


def _name(file: Input) -> Hashable:
    return file.split, file.path.rpartition("/")[2]


def _finished_paths(file: Input) -> Hashable:
    return tuple(finished_name(each.path) for each in file.files)


def _target(file: Input) -> Hashable:
    return file.split, os.path.realpath(file.path), _stamps(file)


def _sizes(file: Input) -> Hashable:
    return tuple(each.bytes for each in file.files)


def _stamps(file: Input) -> Hashable:
    return tuple((each.bytes, each.modified) for each in file.files)


def _content(file: Input) -> Hashable:
    return tuple((each.bytes, each.digest) for each in file.files)
