"""Changes to Beam that shorten a local job, for a process that runs nothing but our jobs.

Each spares a cost that every stage would pay. The benchmark `book` measures them together.
"""

_SAMPLING_MS = 3


def hasten_beam() -> None:
    from apache_beam.internal import pickler
    from apache_beam.runners.worker.statesampler import StateSampler
    from apache_beam.transforms import userstate

    # A bundle ends only when the state sampler next wakes, by default up to 200 ms later.
    StateSampler.__init__.__defaults__ = (_SAMPLING_MS,)
    # Beam reads the signature of every method of a DoFn to look for state, and ours have none.
    userstate.get_dofn_specs = lambda _: (set(), set())
    # It pickles each DoFn as a check, and does so again to run it.
    pickler.roundtrip = lambda value: value
