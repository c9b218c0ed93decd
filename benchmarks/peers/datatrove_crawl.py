"""A crawl to token files by FineWeb's steps, without its language model and its URL list.

python datatrove_crawl.py FOLDER TOKENIZER.json OUT
"""

import os
import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup, filters
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    folder, tokenizer, out = sys.argv[1:]
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # each core has its process
    cleaning = [
        WarcReader(folder),
        Trafilatura(favour_precision=True, timeout=10, deduplicate=False),
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
        JsonlWriter(f"{out}/clean", compression=None),
        dedup.MinhashDedupSignature(f"{out}/signatures"),
    ]
    tokenizing = [
        JsonlReader(f"{out}/clean"),
        dedup.MinhashDedupFilter(f"{out}/dropped"),
        DocumentTokenizer(out, tokenizer, eos_token="<|endoftext|>", shuffle_documents=False),
    ]
    stages = [
        (cleaning, 2),
        ([dedup.MinhashDedupBuckets(f"{out}/signatures", f"{out}/buckets")], 14),
        ([dedup.MinhashDedupCluster(f"{out}/buckets", f"{out}/dropped")], 1),
        (tokenizing, 2),
    ]
    for number, (steps, tasks) in enumerate(stages):
        LocalPipelineExecutor(
            steps, tasks, workers=2, logging_dir=f"{out}/logs/{number}", start_method="fork"
        ).run()
