"""datatrove's verdict on each document under FineWeb's filters, and its CPU time.

python datatrove_filters.py DOCUMENTS.jsonl OUT.json
"""

import json
import sys
import time
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline import filters
from datatrove.pipeline.dedup import MinhashDedupSignature

FILTERS = {
    "gopher-repetition": filters.GopherRepetitionFilter(),
    "gopher-quality": filters.GopherQualityFilter(),
    "c4": filters.C4QualityFilter(filter_no_terminal_punct=False),
    "fineweb": filters.FineWebQualityFilter(),
}


def judge(text: str) -> dict[str, str | None]:
    document = Document(text, "")
    for name, step in FILTERS.items():
        if (verdict := step.filter(document)) is not True:
            return {"dropped": f"{name}: {verdict[1]}", "text": None}
    return {"dropped": None, "text": document.text}


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    texts = [json.loads(line)["text"] for line in source.read_bytes().splitlines()]
    signer = MinhashDedupSignature(str(out.parent))
    signer.get_shingles("spaCy is loaded before the clock starts")
    began = time.process_time()
    verdicts = [judge(text) for text in texts]
    for text in texts:
        if len(shingles := signer.get_shingles(text)):
            signer.get_signature(shingles)
    out.write_text(json.dumps({"verdicts": verdicts, "seconds": time.process_time() - began}))
