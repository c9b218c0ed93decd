"""Two changes to Beam that shorten a local job, for a process that runs nothing but that job."""

from functools import cache
from typing import Any

_SAMPLING_MS = 3


@cache
def hasten_beam() -> None:
    from apache_beam.runners.worker.statesampler import StateSampler
    from apache_beam.transforms import userstate

    # A bundle ends only when the state sampler next wakes, by default up to 200 ms later.
    StateSampler.__init__.__defaults__ = (_SAMPLING_MS,)

    # Beam reads the signature of every method of a DoFn, several times over, to look for state.
    find, found = userstate.get_dofn_specs, {}

    def specs(dofn: Any) -> Any:
        if id(dofn) not in found:
            found[id(dofn)] = dofn, find(dofn)  # held, so that its id is not used again
        return found[id(dofn)][1]

    userstate.get_dofn_specs = specs
