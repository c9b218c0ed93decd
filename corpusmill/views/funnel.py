"""What a build read, and what each step took from it, in the order in which the steps ran."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile

from corpusmill.schemas.counts import BAD_ROW, DUPLICATE, NOT_SAMPLED, TRAINED, Counts
from corpusmill.schemas.funnel import (
    BLOCKED_URL,
    CONTAMINATED,
    NEAR_DUPLICATE,
    NO_TEXT,
    NOT_A_PAGE,
    REPEATED_LINES,
    Example,
    Examples,
)
from corpusmill.schemas.wording import counted, plural
from corpusmill.views.terminal import visible

_COMPARING = {"dedup": DUPLICATE, "near_dedup": NEAR_DUPLICATE}


def funnel(counts: Counts, steps: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Each reason, and the rows that were left after it. `steps` are as a manifest has them."""
    reasons = list(counts.rows_dropped | counts.tokens_dropped)
    if steps:
        # The recipe's own reasons stand between the row steps and those that compare rows.
        steps = [*dropwhile(_COMPARING.__contains__, reversed(steps))][::-1]
        early = [BAD_ROW, NOT_A_PAGE, NO_TEXT, *(each for step in steps for each in _reasons(step))]
        late = [DUPLICATE, NEAR_DUPLICATE, NOT_SAMPLED]
        reasons.sort(key=[*early, *(each for each in reasons if each not in late), *late].index)
    left = counts.rows_read
    for reason in reasons:
        left -= counts.rows_dropped.get(reason, 0)
        yield reason, left


def count_lines(
    counts: Counts, origin: str, steps: Sequence[str], examples: Examples, recipe: str
) -> Iterator[str]:
    unit = unit_of(recipe)
    yield f"  read     {_amounts(counts.rows_read, counts.tokens_read, unit)}{origin}"
    for reason, left in funnel(counts, steps):
        rows, tokens = counts.rows_dropped.get(reason, 0), counts.tokens_dropped.get(reason, 0)
        after = f" ({left:,} left)" if steps and rows else ""
        yield f"  dropped  {_amounts(rows, tokens, unit)}: {reason}{after}"
        yield from (f"             {example_line(each)}" for each in examples.get(reason, ()))
    for what, count in counts.notes.items():
        share = f", {count / counts.tokens_written:.1%} of those written" if what == TRAINED else ""
        yield f"  noted    {counted(count, what)}{share}"


def example_line(example: Example) -> str:
    place = f"{example.file.rpartition('/')[2]}:{example.line}"
    text = "" if example.text is None else f': "{example.text}"'
    detail = f" ({example.detail})" if example.detail else ""
    return visible(" ".join(f"{place}{detail}{text}".split()))


def _reasons(step: str) -> list[str]:
    name, _, argument = step.partition("=")
    if name == "filter":
        from corpusmill.transforms.steps.quality_filter.rules import RULES, WEB

        named = argument.partition(":")[0].strip()
        filters = WEB if named == "web" else RULES.keys() & {named}
        return [f"{each}: {rule.name}" for each in filters for rule in RULES[each]]
    own = {"decontaminate": CONTAMINATED, "map": argument.rpartition(":")[2]}
    own |= {"block_urls": BLOCKED_URL, "dedup_lines": REPEATED_LINES}
    return [(own | _COMPARING).get(name, name)]


def unit_of(recipe: str) -> str:
    """What the counts' tokens are."""
    return "byte" if recipe == "documents" else "token"


def _amounts(rows: int, tokens: int, unit: str) -> str:
    both = [plural(count, noun) for count, noun in ((rows, "row"), (tokens, unit)) if count]
    return " and ".join(both) or "0 rows"


def source_lines(counts: Counts, recipe: str) -> Iterator[str]:
    """What each source of a mixture gives to train."""
    sources, shares = counts.sources or {}, counts.shares()
    width = max(map(len, sources), default=0)
    digits = max((len(f"{each.train_tokens:,}") for each in sources.values()), default=0)
    for name, each in sources.items():
        tokens = f"{each.train_tokens:{digits},} {unit_of(recipe)}s, {shares[name]:6.1%} of train"
        yield f"  source   {name:{width}}  {tokens}, {each.epochs:,.2f} epochs"
