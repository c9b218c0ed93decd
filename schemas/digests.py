"""The digests by which a manifest knows an input's content.

A file is cut into ranges of 4 MiB. Range n is hashed by XXH3-128 with the seed n, and the digest is
the sum of those hashes modulo 2**128. A sum needs no order, so any worker may hash any range.
"""

import xxhash

RANGE_BYTES = 4 << 20  # part of the format


def spell_digest(total: int) -> str:
    return f"{total % (1 << 128):032x}"


def head_digest(head: bytes) -> str:
    """`Input.head`."""
    return f"{len(head)}:{xxhash.xxh3_64_hexdigest(head)}"


class RunningDigest:
    """Takes a stream in pieces. As a string, it is `Input.unpacked`."""

    def __init__(self) -> None:
        self._size = self._total = 0
        self._range = xxhash.xxh3_128()

    def update(self, piece: bytes) -> None:
        rest = memoryview(piece)
        while rest:
            number, used = divmod(self._size, RANGE_BYTES)
            if number and not used:
                self._total += self._range.intdigest()
                self._range = xxhash.xxh3_128(seed=number)
            self._range.update(some := rest[: RANGE_BYTES - used])
            self._size, rest = self._size + len(some), rest[len(some) :]

    def __str__(self) -> str:
        return f"{self._size}:{spell_digest(self._total + self._range.intdigest())}"
