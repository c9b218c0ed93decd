"""tf.train.Example and SequenceExample: serializing, parsing and inferring a schema."""
