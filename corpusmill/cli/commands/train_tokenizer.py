"""`corpusmill train-tokenizer`: a byte-level BPE tokenizer from a corpus."""

import shlex
import time

from corpusmill.cli.commands import arguments, build
from corpusmill.cli.progress import Progress
from corpusmill.pipelines.job.options import Job
from corpusmill.pipelines.train_tokenizer import JOB_OPTIONS, Training, TrainingJob, train_tokenizer
from corpusmill.schemas.wording import plural
from corpusmill.views.funnel import count_lines
from corpusmill.views.terminal import notice, tell, visible

_USAGE = "INPUT... -o DIR [--size N] [options] [Beam options]"
_DESCRIPTION = """\
Trains a byte-level BPE tokenizer on the split train, for --tokenizer and for transformers.

  corpusmill train-tokenizer curated -o my-tokenizer --size 32000"""


def main(argv: list[str]) -> None:
    parser = arguments.parser("train-tokenizer", _USAGE, _DESCRIPTION)
    parser.add_argument("input", nargs="*", metavar="INPUT", help="a file, folder, glob or dataset")
    parser.add_argument("-o", "--output", metavar="DIR", help="the tokenizer's folder")
    arguments.add_options(parser, Training)
    others = Job.model_fields.keys() - set(JOB_OPTIONS)
    arguments.add_options(parser.add_argument_group("job options"), Job, skip=others)
    values, beam = build.parse_job(parser, argv, Training)
    job = TrainingJob.checked({"recipe": "documents", "no_ledger": True, "beam": beam, **values})
    started = time.monotonic()
    with Progress() as progress:
        counted, size = train_tokenizer(job, progress)
    if size < job.layout.size:
        notice(f"The text has too few words for {job.layout.size:,} ids. Give it more.")
    lines = [f"Trained {job.output} in {time.monotonic() - started:.1f} s"]
    lines += count_lines(counted.counts, "", job.step, {}, job.recipe)
    if counted.pruned:
        lines += [f"  pruned   {plural(counted.pruned, 'word')} seen under {counted.least} times"]
    lines += [f"  written  {plural(size, 'id')}, from {plural(counted.words, 'distinct word')}"]
    lines += [f"Next: corpusmill build lm INPUT -o DIR --tokenizer {shlex.quote(job.output)}"]
    tell("".join(f"{visible(line)}\n" for line in lines))
