"""Runs the real graph in this thread, for tests that build many datasets or interrupt one."""

import contextlib
import copy
from collections import defaultdict
from functools import cache
from types import SimpleNamespace
from unittest import mock

from corpusmill.runners import events, failure

_PLAIN_SIGNATURE = SimpleNamespace(is_stateful_dofn=bool, is_unbounded_per_element=bool)


def run(graph, flags, processes, work, listener):
    """Stands in for `run_locally`."""
    import apache_beam as beam

    loop = _loop_class()()
    with _quick_construction(beam):
        pipeline = beam.Pipeline(loop, _options())
        graph(pipeline)
    try:
        with events.listening(work, listener or (lambda _: None)):
            pipeline.visit(loop)
    except RuntimeError as error:
        raise failure.recovered(error) or error from None


@cache
def _options():
    from apache_beam.options.pipeline_options import PipelineOptions

    options = PipelineOptions(["--no_pipeline_type_check"])
    vars(options)["view_as"] = cache(options.view_as)
    return options


@contextlib.contextmanager
def _quick_construction(beam):
    """Without Beam's checks of each DoFn, which the tests on its own runners make."""
    with (
        mock.patch("apache_beam.internal.pickler.roundtrip", lambda value: value),
        mock.patch("apache_beam.transforms.userstate.get_dofn_specs", lambda _: (set(), set())),
        mock.patch("apache_beam.transforms.core._check_fn_use_yield_and_return", lambda _: False),
        mock.patch("apache_beam.runners.common.DoFnSignature", lambda _: _PLAIN_SIGNATURE),
        mock.patch.object(beam.Pipeline, "_infer_result_type", lambda *_: None),
        mock.patch.object(beam.Reshuffle, "expand", lambda _, given: given),
        mock.patch.object(beam.Create, "expand", _create),
    ):
        yield


def _create(create, begin):
    import apache_beam as beam

    return begin | beam.Impulse() | beam.FlatMap(lambda _: create.values)


@cache
def _loop_class():
    import apache_beam as beam

    class Loop(beam.runners.PipelineRunner, beam.pipeline.PipelineVisitor):
        def __init__(self):
            self.values = defaultdict(list)

        def visit_transform(self, node):
            step = node.transform
            given = [each for source in node.inputs for each in self.values[source]]
            if isinstance(step, beam.Reshuffle):
                return
            if isinstance(step, beam.Impulse):
                made = [b""]
            elif isinstance(step, beam.Flatten):
                made = given
            elif isinstance(step, beam.GroupByKey):
                groups = defaultdict(list)
                for key, value in given:
                    groups[key].append(value)
                made = list(groups.items())
            else:
                made = self.par_do(step, given)
            for each in reversed(made):  # Beam promises no order
                tagged = isinstance(each, beam.pvalue.TaggedOutput)
                if output := node.outputs.get(each.tag if tagged else None):
                    self.values[output].append(each.value if tagged else each)

        def par_do(self, step, given):
            sides = (self.values[each.pvalue] for each in step.side_inputs)
            views = iter(
                next(iter(values), None) if isinstance(side, beam.pvalue.AsSingleton) else values
                for side, values in zip(step.side_inputs, sides, strict=True)
            )
            placeholder = beam.internal.util.ArgumentPlaceholder
            arguments = [next(views) if isinstance(a, placeholder) else a for a in step.args]
            step.fn.setup()
            # An element is copied as it would be between stages, since several may take it.
            made = (step.fn.process(copy.copy(each), *arguments) or () for each in given)
            return [each for outputs in made for each in outputs]

    return Loop
