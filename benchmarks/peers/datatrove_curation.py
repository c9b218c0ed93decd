"""FineWeb's steps, without its language model and its URL list.

python datatrove_curation.py FOLDER OUT                  JSONL to Parquet
python datatrove_curation.py FOLDER OUT TOKENIZER.json   a crawl to token files
"""

import os
import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup, filters
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter, ParquetWriter

if __name__ == "__main__":
    folder, out, *tokenizer = sys.argv[1:]
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # each core has its process
    if tokenizer:
        extractor = Trafilatura(favour_precision=True, timeout=10, deduplicate=False)
        reading = [WarcReader(folder), extractor]
        end = {"eos_token": "<|endoftext|>", "shuffle_documents": False}
        writer = DocumentTokenizer(out, *tokenizer, **end)
    else:
        reading, writer = [JsonlReader(folder)], ParquetWriter(out)
    cleaning = [
        *reading,
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
        JsonlWriter(f"{out}/clean", compression=None),
        dedup.MinhashDedupSignature(f"{out}/signatures"),
    ]
    stages = [
        (cleaning, 2),
        ([dedup.MinhashDedupBuckets(f"{out}/signatures", f"{out}/buckets")], 14),
        ([dedup.MinhashDedupCluster(f"{out}/buckets", f"{out}/dropped")], 1),
        ([JsonlReader(f"{out}/clean"), dedup.MinhashDedupFilter(f"{out}/dropped"), writer], 2),
    ]
    for number, (steps, tasks) in enumerate(stages):
        LocalPipelineExecutor(
            steps, tasks, workers=2, logging_dir=f"{out}/logs/{number}", start_method="fork"
        ).run()
