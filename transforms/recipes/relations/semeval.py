"""SemEval-2010 Task 8 text: a numbered sentence with two tagged entities, then its relation."""

import re

from corpusmill.transforms.recipes.relations.sentence import (
    UNTYPED,
    BadRow,
    Entity,
    Sentence,
)

_TOKEN = re.compile(r"[\w\u0300-\u036f]+|\S")
_TAG = re.compile(r"(</?e[12]>)")
_OPENING = re.compile(r'\s*(?:\d+(?:\t|\s(?=\s*")))?\s*')
_TAGS = ["</e1>", "</e2>", "<e1>", "<e2>"]
_FIX = (
    'SemEval text has a line such as 1 "The <e1>mill</e1> has a <e2>wheel</e2>.", and its '
    "relation on the next. The other forms are JSON."
)


def read_semeval(paragraph: str) -> list[Sentence]:
    """A paragraph holds one sentence, or several where the blank lines were lost."""
    lines = paragraph.split("\n")
    sentences: list[Sentence] = []
    at = 0
    while at < len(lines):
        if sentences and lines[at].lstrip().startswith("Comment"):
            at += 1
            continue
        tokens, first, second = _split(lines[at], at)
        label = lines[at + 1].strip() if at + 1 < len(lines) else ""
        if not label or label.startswith("Comment") or "<e1>" in label:
            raise BadRow("no relation follows the sentence", _FIX, at)
        sentences.append(Sentence(len(tokens), tokens, [(first, second, label)]))
        at += 2
    return sentences


def _split(line: str, at: int) -> tuple[list[str], Entity, Entity]:
    text = _OPENING.sub("", line, 1).rstrip()
    pieces = _TAG.split(text[1:-1] if text[:1] == '"' == text[-1:] else text)
    if sorted(pieces[1::2]) != _TAGS:
        raise BadRow("the line does not have each of <e1>, </e1>, <e2> and </e2> once", _FIX, at)
    tokens, places = _TOKEN.findall(pieces[0]), {}
    for tag, after in zip(pieces[1::2], pieces[2::2], strict=True):
        places[tag] = len(tokens)
        tokens += _TOKEN.findall(after)
    first = places["<e1>"], places["</e1>"] - 1, UNTYPED
    second = places["<e2>"], places["</e2>"] - 1, UNTYPED
    if first[0] > first[1] or second[0] > second[1]:
        raise BadRow("an entity has no words between its tags", _FIX, at)
    return tokens, first, second
