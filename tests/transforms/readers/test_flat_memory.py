import gzip
import subprocess
import sys

import pytest

SENTENCES = b"The mill turns all night. " * 40_000
INPUTS = {
    "one line": SENTENCES,
    "no spaces": "磨坊的水车整夜转个不停。".encode() * 30_000,
    "gzip that expands a hundredfold": gzip.compress(b'{"text": "%b"}\n' % SENTENCES[:999] * 1000),
}
READ = """
import re, sys
from corpusmill.transforms import readers
from corpusmill.transforms.readers.batch import Reading, Source

def find_cut(text, start):
    found = re.compile("[ 。]").search(text, start)
    return found and found.start()

with open(sys.argv[1], "rb") as stream:
    source = Source(sys.argv[1], stream, stream.seek(0, 2))
    made = readers.read(source, Reading(columns=("text",), find_cut=find_cut))
    print(sum(len(text) for batch in made for text in batch.texts("text")))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak comes from /proc")
@pytest.mark.parametrize("name", INPUTS)
def test_ten_times_the_input_takes_the_same_memory(tmp_path, name):
    path, found = tmp_path / "input", []
    for megabytes in (20, 200):
        path.write_bytes(INPUTS[name] * megabytes)
        out = subprocess.check_output([sys.executable, "-c", READ, path], text=True)
        found.append([int(line) for line in out.split()])
    path.unlink()
    (few, small), (many, large) = found
    assert many == 10 * few > 0
    assert large < 1.2 * small
