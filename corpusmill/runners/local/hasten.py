"""Changes to Beam that shorten a local job, for a process that runs nothing but our jobs.

Each spares a cost that every stage would pay. The benchmark `book` measures them together.
"""

from functools import cache
from typing import Any

_SAMPLING_MS = 3


@cache
def hasten_beam() -> None:
    from apache_beam.internal import pickler
    from apache_beam.runners.worker.statesampler import StateSampler
    from apache_beam.transforms import userstate

    # A bundle ends only when the state sampler next wakes, by default up to 200 ms later.
    StateSampler.__init__.__defaults__ = (_SAMPLING_MS,)

    # Beam pickles each DoFn as a check, and does so again to run it.
    pickler.roundtrip = lambda value: value

    # It reads the signature of every method of a DoFn, several times over, to look for state.
    # Ours have none, but a plugin's may.
    find, found = userstate.get_dofn_specs, {}

    def specs(dofn: Any) -> Any:
        mapped = getattr(dofn, "_fn", dofn)  # the function of a `beam.Map`
        if (getattr(mapped, "__module__", None) or "").startswith("corpusmill."):
            return set(), set()
        if id(dofn) not in found:
            found[id(dofn)] = dofn, find(dofn)  # held, so that its id is not used again
        return found[id(dofn)][1]

    userstate.get_dofn_specs = specs
