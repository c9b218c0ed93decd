import contextlib
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
# Under a shell's `&`, commands would inherit an order to ignore Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)

_EASY = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, **_EASY)
settings.register_profile("fuzz", max_examples=2000, **_EASY)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

ROOT = Path(__file__).parent.parent
_PARTS = "transforms", "dataset"  # their tests build some two thousand datasets


@pytest.fixture(scope="session")
def real():
    """The folder of real public files, which is not part of the project."""
    folder = Path(os.environ.get("CORPUSMILL_REAL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real corpora are absent: set CORPUSMILL_REAL_DATA to their folder")
    return folder


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold the time, and every xdist worker must collect the same names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _runner(request):
    """Jobs run on Beam, but in property tests and where they only feed the part under test."""
    from tests.jobs import without_beam

    node = request.node
    looped = node.get_closest_marker("looped") or node.get_closest_marker("hypothesis")
    of_a_part = any(node.path.is_relative_to(ROOT / "tests" / name) for name in _PARTS)
    with without_beam() if looped or of_a_part else contextlib.nullcontext():
        yield
