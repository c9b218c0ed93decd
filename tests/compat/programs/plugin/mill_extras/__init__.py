"""A recipe, a reader, a row step and a corpus step for corpusmill."""
