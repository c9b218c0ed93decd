"""The base class of every recipe."""

from corpusmill.transforms.recipes.optional.analyzing import Analyzing
from corpusmill.transforms.recipes.optional.curating import Curating
from corpusmill.transforms.recipes.optional.launching import Launching
from corpusmill.transforms.recipes.optional.reading import ReadingRows
from corpusmill.transforms.recipes.optional.sizing import Sizing
from corpusmill.transforms.recipes.optional.tracing import Tracing


class Recipe(Analyzing, Tracing, Launching, ReadingRows, Curating, Sizing):
    """A record layout: it turns rows into records, and back.

    A recipe gives `columns`, `prepare`, `record_schema` and `shape`, which `Contract` describes.
    The bases add what is optional, with defaults.
    """
