"""The stated limits. docs/limits.md lists each, with what happens past it."""

ROW_BYTES = 64 << 20
PAGE_BYTES = 16 << 20  # a web page in a WARC file
RECORD_BYTES = 1 << 30
JSON_DEPTH = 100
COLUMNS = 20_000
EVALUATION_NGRAMS = 20_000_000  # of one --decontaminate
LABELS = 1_000_000
LISTED_LABELS = 10_000  # where a row has several, and so a 0 or 1 for each
DISTINCT_WORDS = 20_000_000
TRAINING_WORDS = 5_000_000  # distinct ones, of train-tokenizer
LABEL_BYTES = 1_000
UNCUT_CHARACTERS = 4_000_000  # that a subword tokenizer must take at once
PAIR_TOKENS = 5_000_000  # in all the entity pairs of one row
SHARDS = 100_000  # that --shards may ask for
EPOCHS = 1_000  # of one source in a mixture
ARCHIVE_DEPTH = 3
AVRO_BLOCK_BYTES = 512 << 20
SHEET_CELLS = 50_000_000
WORKBOOK_BYTES = 2 << 30
BALANCED_LABELS = 10_000
TABLE_DEPTH = 24  # lists and records around a value
TABLE_CELLS = 50_000_000  # the JSON rows of one batch, times the keys that any of them has
SPARSE_CELLS = 4_000_000  # the same, where fewer than one in 1,000 holds a value
SHOWN_VALUES = 200_000  # of one list, in `head` and on the page of `inspect`
