"""Other people's TFRecords among the real files: each one's records and kind."""

REAL = {
    "bert_pretrain": (60, "example"),
    "t2t_ende": (10, "example"),
    "tfds_squad": (10, "example"),
    "baskerville_zlib.tfr": (4, "example"),
    "ydf_toy.tfe-tfrecord-00000-of-00002": (3, "example"),
    "hadoop_part-m-00000.gz": (5, "example"),
    "deepconsensus_eval.tfrecord.gz": (65, "example"),
    "torchdata_sequence_example.tfrecord": (4, "sequence"),
    "tfagents_antmaze.tfrecord": (18, "example"),
    "events.out.tfevents": (51, None),
    "magenta_iterator_test.tfrecord": (3, None),
}
