from corpusmill.schemas.strings import as_strings, buffers, mask_of, strings
from corpusmill.transforms.tokenizers.helpers.detokenize import check_ids

__all__ = ["as_strings", "buffers", "check_ids", "mask_of", "strings"]
