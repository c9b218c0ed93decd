"""The counts of each source of a mixture, and what a person should know of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from corpusmill.schemas.counts import Counts, SourceCounts
from corpusmill.schemas.manifest import TRAIN
from corpusmill.transforms.engine.chunks import Chunk
from corpusmill.transforms.engine.origins import SOURCE
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.shaping import Shaper

_ADVISED_EPOCHS, _TOLERANCE = 4, 0.01


def block_sources(shaper: Shaper, plan: Plan) -> dict[str, Counts]:
    """What a shaped block did with the rows of each source.

    The rows written, and the tokens lost from a part of a row, are left to `add_sources`.
    """
    if not (plan.sources and shaper.origins):
        return {}
    block, owners, found = shaper.block, shaper.marks(SOURCE), [Counts() for _ in plan.sources]
    pieces, reasons = block.provenance()
    tokens = plan.recipe.count_tokens(block.rows)
    for number, counts in enumerate(found):
        counts.write(tokens=pieces.tokens[owners[pieces.row] == number].sum())
        for reason, rows in reasons.items():
            own = rows[owners[rows] == number]
            whole = tokens[rows].sum() == block.counts.tokens_dropped.get(reason)
            counts.drop(reason, rows=len(own), tokens=tokens[own].sum() * whole)
    return dict(zip(plan.sources, found, strict=True))


def add_sources(
    total: Counts,
    chunks: Sequence[Chunk],
    blocks: Iterable[tuple[str, Mapping[str, Counts]]],
    plan: Plan,
) -> None:
    """Fills in `total.sources`. `blocks` has each block's split, with its `block_sources`."""
    found = {name: SourceCounts() for name in plan.sources}
    for name, counts in found.items():
        own = [chunk for chunk in chunks if chunk.source == name]
        for chunk in own:
            counts += chunk.counts
        held, taken = sum(chunk.held for chunk in own), sum(chunk.taken for chunk in own)
        counts.epochs = round(taken / held, 6) if held else 0
    for split, sources in blocks:
        for name, more in sources.items():
            found[name] += more
            found[name].train_tokens += more.tokens_written if split == TRAIN else 0
    # A recipe loses parts of rows in one way: it truncates them, or drops a stream's tail.
    partly = [
        reason
        for reason, count in total.tokens_dropped.items()
        if count > sum(each.tokens_dropped.get(reason, 0) for each in found.values())
    ]
    for counts in found.values():
        rows, tokens = counts.unaccounted()
        counts.write(rows=rows)
        if partly:
            counts.drop(" or ".join(partly), tokens=tokens)
        counts.check_balance()
    total.sources = found


def source_notices(counts: Counts, plan: Plan) -> Iterator[str]:
    for source in plan.sources.values():
        yield from (text for step in source.row_steps for text in step.notices(counts))
    shares = counts.shares()
    for name, each in (counts.sources or {}).items():
        yield from epoch_notices(name, each.epochs)
        asked = plan.weights.get(name, 0) / (sum(plan.weights.values()) or 1)
        if asked and abs(shares[name] - asked) > _TOLERANCE * asked:
            yield (
                f"The source {name} has {shares[name]:.2%} of train's tokens, for a weight of "
                f"{asked:.2%}. The mixture has too few rows to come nearer: raise tokens."
            )


def epoch_notices(name: str, epochs: float) -> Iterator[str]:
    if epochs > _ADVISED_EPOCHS:
        yield (
            f"The source {name} is read for {epochs:,.2f} epochs, and past {_ADVISED_EPOCHS} a "
            "model gains little from the same text. Take less of it."
        )
