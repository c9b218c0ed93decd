"""Plain text, and a recipe's own formats of lines."""

import numpy as np
import pyarrow as pa

from corpusmill.schemas import lists, wire
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.exporters.exporter import Encoded, Exporter
from corpusmill.transforms.exporters.fragments import Fragment
from corpusmill.transforms.recipes.optional.decoding import MORE


class Lines(Exporter):
    fixed_columns = False
    takes_fragments = True

    def rows(self, table: pa.Table) -> Encoded:
        assert self.style.as_lines
        return wire.contents(lists.whole(self.style.as_lines(table)).cast(pa.large_binary()))

    def fragment(self, fragment: Fragment) -> Encoded:
        more = lists.mask(np.array([not fragment.ends]))
        return self.rows(pa.Table.from_arrays([as_strings([fragment.text]), more], ["text", MORE]))
