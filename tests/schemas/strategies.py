"""Any schema with rows that fit it, and what protobuf makes of them."""

import tensorflow as tf
from hypothesis import strategies as st

from corpusmill.schemas.schema import Feature, Schema

EDGES = [2**bits + step for bits in (7, 14, 18, 21, 28, 56) for step in (-1, 0)]
ITEMS = {
    "int64": [st.integers(0, 300), st.sampled_from(EDGES), st.integers(-(2**63), 2**63 - 1)],
    "float": [st.floats(width=32, allow_nan=False)],
    "bytes": [st.binary(max_size=4) | st.just(b"\x12\x00") | st.just(b"x" * 130)],
}
NAMES = st.sampled_from(["a", "b", "a/b", "词", "it's", "n" * 140, "x y", "a_present", "a\0b"])


@st.composite
def datasets(draw, min_rows=0):
    proto = draw(st.sampled_from(["example", "sequence"]))
    places = st.tuples(st.booleans() if proto == "sequence" else st.just(False), NAMES)
    rows = [{} for _ in range(draw(st.integers(min_rows, 5)))]
    features = []
    for sequence, name in draw(st.lists(places, min_size=1, max_size=4, unique=True)):
        kind = draw(st.sampled_from(list(ITEMS)))
        length = draw(st.sampled_from([None, 1, 3]))
        scalar = length == 1 and draw(st.booleans())
        feature = Feature(name, kind, length, sequence, scalar, optional=draw(st.booleans()))
        features.append(feature)
        item = draw(st.sampled_from(ITEMS[kind]))
        values = st.lists(item, min_size=length or 0, max_size=length or 4)
        if sequence:
            values = st.lists(item if length == 1 else values, max_size=4)
        elif length is None and draw(st.booleans()):
            values = values.map(lambda items: items * 150)
        for row in rows:
            if not feature.optional or draw(st.booleans()):
                row[feature.key] = draw(values)
    return Schema(tuple(features), proto), rows


def fill(message, kind, values):
    holder = getattr(message, f"{kind}_list")
    holder.SetInParent()
    holder.value.extend(values)


def message_of(schema, row):
    message = tf.train.Example() if schema.proto == "example" else tf.train.SequenceExample()
    context = message.features if schema.proto == "example" else message.context
    context.SetInParent()
    if schema.proto == "sequence":
        message.feature_lists.SetInParent()
    for feature in (each for each in schema.features if each.key in row):
        if not feature.sequence:
            fill(context.feature[feature.name], feature.kind, row[feature.key])
            continue
        steps = message.feature_lists.feature_list[feature.name]
        for step in row[feature.key]:
            fill(steps.feature.add(), feature.kind, [step] if feature.length == 1 else step)
    return message


def plain_of(message):
    def values(feature):
        kind = feature.WhichOneof("kind")
        return list(getattr(feature, kind).value) if kind else []

    if isinstance(message, tf.train.Example):
        return {name: values(each) for name, each in message.features.feature.items()}
    lists = message.feature_lists.feature_list
    return {
        "context": {name: values(each) for name, each in message.context.feature.items()},
        "feature_lists": {name: [values(step) for step in lists[name].feature] for name in lists},
    }
