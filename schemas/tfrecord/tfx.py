"""schema.pbtxt, by which tfx-bsl and TFX read a dataset's records."""

from corpusmill.schemas.schema import Schema

_SEQUENCE = "##SEQUENCE##"  # TFX's name for the feature lists of a SequenceExample


def schema_text(schema: Schema) -> bytes:
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import schema_pb2

    kinds = {"int64": schema_pb2.INT, "float": schema_pb2.FLOAT, "bytes": schema_pb2.BYTES}
    made = schema_pb2.Schema()
    for feature in (each for each in schema.features if not each.sequence):
        entry = made.feature.add(name=feature.name, type=kinds[feature.kind])
        if not feature.optional:
            entry.presence.min_fraction = 1
        if feature.length and not feature.optional:
            entry.shape.SetInParent()
            if not feature.scalar:
                entry.shape.dim.add(size=feature.length)
    if steps := [each for each in schema.features if each.sequence]:
        holder = made.feature.add(name=_SEQUENCE, type=schema_pb2.STRUCT).struct_domain
        for feature in steps:
            holder.feature.add(name=feature.name, type=kinds[feature.kind])
    return text_format.MessageToString(made, as_utf8=False).encode()
