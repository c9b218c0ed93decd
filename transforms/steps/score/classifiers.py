"""The two kinds of model that give a score: fastText's, and transformers' sequence classifiers."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from corpusmill.schemas.errors import UsageError, suggest
from corpusmill.schemas.extras import import_extra

_FASTTEXT_MAGIC, _PREFIX = (793712314).to_bytes(4, "little"), "__label__"
_BATCH_TEXTS, _MOST_TOKENS = 32, 512


class FastText:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as stream:
            if stream.read(4) != _FASTTEXT_MAGIC:
                fix = "Give a fastText .bin or .ftz file, or a transformers model's folder."
                raise UsageError("this is not a fastText model", fix, file=path)
        try:
            self._model = import_extra("fasttext", "score", "a fastText score").load_model(path)
            self.labels = sorted(
                each.removeprefix(_PREFIX) for each in self._model.predict("", -1)[0]
            )
        except (ValueError, MemoryError) as error:
            what = f"this fastText model cannot classify: {error}"
            raise UsageError(what, "Give a whole, supervised model.", file=path) from None

    def scores(self, texts: Sequence[str], label: str | None, *, gpu: bool) -> np.ndarray:
        """As DCLM does it, a text's lines are joined by spaces."""
        lines = [text.strip().replace("\n", " ") for text in texts]
        found, wanted = np.zeros(len(lines)), {label, f"{_PREFIX}{label}"}
        for row, line in enumerate(lines):
            chances = self._model.f.predict(f"{line}\n", -1, 0.0, "strict")
            found[row] = next((chance for chance, name in chances if name in wanted), 0)
        return found.clip(0, 1)  # fastText adds 0.00001


class Neural:
    def __init__(self, folder: str) -> None:
        self._torch = import_extra("torch", "neural", "a transformers score")
        library = import_extra("transformers", "neural", "a transformers score")
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        self._torch.set_num_threads(
            1
        )  # each core has a worker, and a pool would not survive a fork
        try:
            self._tokenizer = library.AutoTokenizer.from_pretrained(folder)
            self._model, loading = library.AutoModelForSequenceClassification.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True, dtype="float32"
            )
            if loading["missing_keys"]:
                raise ValueError("it has no trained head for classifying")
        except (OSError, ValueError) as error:
            what = f"this is not a sequence classifier: {str(error).splitlines()[0]}"
            fix = "Give one with its config, its tokenizer and safetensors weights."
            raise UsageError(what, fix, file=folder) from None
        config = self._model.config
        self._names = [config.id2label[number] for number in range(config.num_labels)]
        self.labels = self._names if config.num_labels > 1 else []  # none in a regression

    def scores(self, texts: Sequence[str], label: str | None, *, gpu: bool) -> np.ndarray:
        """Of each text's start. Texts of like length share a batch, so that little is padding."""
        torch, found = self._torch, np.zeros(len(texts))
        model = self._model.to("cuda" if gpu and torch.cuda.is_available() else "cpu")
        most = min(self._tokenizer.model_max_length, _MOST_TOKENS)
        order = np.argsort([len(text) for text in texts], kind="stable")
        for rows in np.array_split(order, -(-len(order) // _BATCH_TEXTS)):
            some = [texts[row][: 100 * most] for row in rows]
            inputs = self._tokenizer(
                some, truncation=True, max_length=most, padding=True, return_tensors="pt"
            )
            with torch.inference_mode():
                values = model(**inputs.to(model.device)).logits.cpu()
            if label is not None:
                several = model.config.problem_type == "multi_label_classification"
                values = values.sigmoid() if several else values.softmax(-1)
            found[rows] = values[:, 0 if label is None else self._names.index(label)].numpy()
        return found.round(4)  # the last bits vary with the batch and the processor


def load(folder: str, names: Sequence[str]) -> FastText | Neural:
    return FastText(os.path.join(folder, names[0])) if len(names) == 1 else Neural(folder)


def chosen_label(model: Any, label: str | None, argument: str) -> str | None:
    """The model's own spelling of it."""
    if label is None and not model.labels:
        return None
    wanted = (label or "").removeprefix(_PREFIX)
    if wanted not in model.labels:
        what = f"has no label {label!r}" if label else "needs a label"
        fix = f"Write NAME=MODEL:LABEL, with one of {', '.join(model.labels[:50])}."
        fix = (
            suggest(wanted, model.labels) + fix
            if model.labels
            else "It is a regression: give none."
        )
        raise UsageError(f"the model of --score {argument} {what}", fix)
    return wanted
