"""A small fastText classifier, which tells the mill's prose from sales talk."""

import random

import fasttext

from tests.pipelines.samples import STORY

SALES = "buy now cheap offer click here free shipping best price deal discount sale order today"


def sales_talk(seed):
    return " ".join(random.Random(seed).choices(SALES.split(), k=25))


def train_classifier(folder, seed=0):
    prose = [" ".join(each.split()) for each in STORY.read_text().split("\n\n")]
    lines = [
        f"__label__prose {text}\n__label__sales {sales_talk(n)}\n" for n, text in enumerate(prose)
    ]
    (folder / "labelled.txt").write_text("".join(lines))
    options = {"dim": 10, "epoch": 25, "lr": 0.5, "bucket": 1000, "thread": 12, "verbose": 0}
    model = fasttext.train_supervised(str(folder / "labelled.txt"), seed=seed, **options)
    model.save_model(str(folder / "quality.bin"))
    return folder / "quality.bin"
