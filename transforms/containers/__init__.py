"""The file formats of a dataset's shards. A built-in one is a module here and a line below."""

from typing import TYPE_CHECKING

from corpusmill.registry import Registry

if TYPE_CHECKING:
    from corpusmill.transforms.containers.container import Container

TFRECORD = "tfrecord"
CONTAINERS: "Registry[type[Container]]" = Registry(
    "container",
    {
        TFRECORD: (".tfrecord:TFRecord", "for TensorFlow, TFDS and DALI"),
        "arrayrecord": (".arrayrecord:ArrayRecord", "for Grain and MaxText"),
        "parquet": (".parquet:Parquet", "for datasets, TRL and axolotl"),
        "megatron": (".megatron:Megatron", "for Megatron-Core and NeMo"),
    },
)
container_class = CONTAINERS.load
