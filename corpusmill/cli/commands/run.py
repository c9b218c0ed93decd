"""corpusmill run JOB.toml"""

from corpusmill.cli.commands import arguments, build
from corpusmill.pipelines.job.toml_file import read_job


def main(argv: list[str]) -> None:
    parser = arguments.parser(
        "run",
        "JOB.toml [options] [Beam options]",
        "Builds as `corpusmill build` does, with the options in a file. Its keys are the flags' "
        "names, with recipe, input and output, and a [beam] table. ${NAME} is an environment "
        "variable, and paths are relative to the file.",
    )
    parser.add_argument("file", metavar="JOB.toml")
    parser.add_argument("--overwrite", action="store_true", help="replace the dataset there")
    parser.add_argument("--refresh", action="store_true", help="replace changed inputs' rows")
    parser.add_argument("--workers", metavar="N", help="local processes")
    build.add_modes(parser)
    values, beam = arguments.parse_with_beam(parser, argv)
    modes = build.take_modes(values)
    build.run_job(lambda: read_job(values.pop("file"), values, beam), modes)
