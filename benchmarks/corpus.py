"""Real text: the GNU Collaborative International Dictionary of English, and source code."""

import gzip
import random
import sysconfig
from functools import cache
from pathlib import Path

import orjson

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")


@cache
def english() -> str:
    """About 40 MB."""
    if not GCIDE.exists():
        raise SystemExit("The benchmarks read Debian's dictionary: apt-get install dict-gcide")
    return gzip.decompress(GCIDE.read_bytes()).decode("latin-1")


def jsonl(folder: Path, megabytes: int) -> Path:
    """Documents of about 3 kB. Each pass draws the entries anew, so that hardly any repeats."""
    path = folder / f"english-{megabytes}.jsonl"
    if path.exists():
        return path
    entries, draw = english().split("\n\n"), random.Random(0)
    with open(unfinished := path.with_suffix(".tmp"), "wb") as stream:
        while stream.tell() < megabytes * 1e6:
            text = "\n\n".join(draw.choices(entries, k=draw.randint(2, 36)))
            stream.write(orjson.dumps({"text": text}) + b"\n")
    return unfinished.rename(path)


def source_code(folder: Path, megabytes: int) -> Path:
    """The Python and C files of the installed packages, each once, in a random order."""
    path = folder / f"code-{megabytes}.jsonl"
    if path.exists():
        return path
    home = Path(sysconfig.get_path("purelib"))
    files = sorted(file for pattern in ("*.py", "*.h") for file in home.rglob(pattern))
    random.Random(0).shuffle(files)
    texts = dict.fromkeys(file.read_text("utf-8", "replace") for file in files)
    with open(unfinished := path.with_suffix(".tmp"), "wb") as stream:
        # The fused loop would take a special token's spelling for the token.
        for text in (each for each in texts if each and "<|endoftext|>" not in each):
            stream.write(orjson.dumps({"text": text}) + b"\n")
            if stream.tell() >= megabytes * 1e6:
                return unfinished.rename(path)
    raise SystemExit(f"The installed packages hold under {megabytes} MB of code: lower --scale")
