"""Other people's files, written by hand from protobuf's wire format."""

import json
import struct

from tests.dataset.shards import framed
from tests.jobs import main

UNSAFE = "<script>document.title='run'</script><img src=x>\"'&{{7*7}}\x1b[2J\u202e\x9b"


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def feature(values):
    """None sets no list; [] is an empty list of integers."""
    if values is None:
        return b""
    if values and isinstance(values[0], str | bytes):
        items = (each.encode() if isinstance(each, str) else each for each in values)
        return field(1, b"".join(field(1, each) for each in items))
    if values and isinstance(values[0], float):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, b"".join(map(varint, values))))


def entries(bodies):
    return b"".join(field(1, field(1, name.encode()) + field(2, bodies[name])) for name in bodies)


def example(context, lists=None):
    payload = field(1, entries({name: feature(values) for name, values in context.items()}))
    if lists is None:
        return payload
    steps = {name: b"".join(field(1, feature(step)) for step in lists[name]) for name in lists}
    return payload + field(2, entries(steps))


def write(path, rows):
    """Each row is a payload, or an Example's values by name."""
    path.write_bytes(framed(*(row if isinstance(row, bytes) else example(row) for row in rows)))
    return path


def shown(*arguments):
    result = main(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def inspected(*arguments):
    return json.loads(shown("inspect", "--json", *arguments))


def squeezed(text):
    """The lines, without the spaces that align them."""
    return [" ".join(line.split()) for line in text.splitlines()]
