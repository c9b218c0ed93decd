"""A runner that walks the real graph in this thread, which spares each small test half a second."""

import copy
from collections import defaultdict
from unittest import mock

from corpusmill.runners import events, failure


def run(graph, flags, processes, work, listener):
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    class Loop(beam.runners.PipelineRunner, beam.pipeline.PipelineVisitor):
        def __init__(self):
            self.values = defaultdict(list)

        def enter_composite_transform(self, node):
            if isinstance(node.transform, beam.Reshuffle):
                self.values[node.outputs[None]] = self.values[node.inputs[0]]
                node.parts.clear()
            elif isinstance(node.transform, beam.Create):
                self.values[node.outputs[None]] = list(node.transform.values)
                node.parts.clear()

        def visit_transform(self, node):
            step = node.transform
            given = [each for source in node.inputs for each in self.values[source]]
            if isinstance(step, beam.Impulse):
                made = [b""]
            elif isinstance(step, beam.Flatten):
                made = given
            elif isinstance(step, beam.GroupByKey):
                groups = defaultdict(list)
                for key, value in given:
                    groups[key].append(value)
                made = list(groups.items())
            elif isinstance(step, beam.ParDo):
                made = self.par_do(step, given)
            else:
                assert node.outputs[None] in self.values, step
                return
            for each in reversed(made):  # Beam promises no order
                tagged = isinstance(each, beam.pvalue.TaggedOutput)
                output = node.outputs[each.tag if tagged else None]
                self.values[output].append(each.value if tagged else each)

        def par_do(self, step, given):
            sides = (self.values[each.pvalue] for each in step.side_inputs)
            views = iter(
                values[0] if isinstance(side, beam.pvalue.AsSingleton) else values
                for side, values in zip(step.side_inputs, sides, strict=True)
            )
            placeholder = beam.internal.util.ArgumentPlaceholder
            arguments = [next(views) if isinstance(a, placeholder) else a for a in step.args]
            step.fn.setup()
            # An element is copied as it would be between stages, since several may take it.
            made = (step.fn.process(copy.copy(each), *arguments) or () for each in given)
            return [each for outputs in made for each in outputs]

    runner = Loop()
    with mock.patch("apache_beam.internal.pickler.roundtrip", lambda value: value):
        pipeline = beam.Pipeline(runner, PipelineOptions(["--no_pipeline_type_check"]))
        graph(pipeline)
    try:
        with events.listening(work, listener or (lambda _: None)):
            pipeline.visit(runner)
    except RuntimeError as error:
        raise failure.recovered(error, work) or error from None
