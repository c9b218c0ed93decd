"""Times whole processes, in turns, on two cores."""

import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

# A child inherits the peak memory of whoever starts it, so a bare interpreter does that.
_STARTER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
print(f"\\n{seconds} {cpu} {usage.ru_maxrss * 1024}")
sys.exit(os.waitstatus_to_exitcode(status))
"""
_PATIENCE = 30  # seconds: a contender that has used this many is not run again


TENTH = "a tenth of the input"


class Skipped(Exception):
    """A group needs files that this machine lacks."""


def folder_in(variable: str) -> Path:
    if variable not in os.environ:
        raise Skipped(f"{variable} is not set")
    return Path(os.environ[variable])


@dataclass
class Timing:
    name: str
    seconds: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)  # the seconds of all its processes
    memory: int = 0  # the peak of its largest process
    printed: list[str] = field(default_factory=list)  # each run's last line

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass
class Goal:
    job: str
    against: str
    figure: float
    target: float
    unit: str = "times as fast"
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.figure <= self.target if self.at_most else self.figure >= self.target


@dataclass
class Bench:
    folder: Path
    runs: int
    scale: float  # of every input's size
    timings: list[Timing] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)

    def megabytes(self, full: int) -> int:
        return max(round(full * self.scale), 1)

    def growth(
        self, job: str, large: Timing, small: Timing, memory: float, time: float = 0
    ) -> None:
        """`small` had a tenth of the input. The numbers are the most that each ratio should be."""
        self.goals.append(Goal(job, TENTH, large.memory / small.memory, memory, "Memory", True))
        if time:
            self.goals.append(Goal(job, TENTH, large.median / small.median, time, "Time", True))

    def race(self, contenders: dict[str, tuple[list[object], Path | None]]) -> list[Timing]:
        """Each is a command, and the output to remove before it runs."""
        timings = [Timing(name) for name in contenders]
        for _ in range(self.runs):
            for timing, (command, output) in zip(timings, contenders.values(), strict=True):
                if sum(timing.seconds) < _PATIENCE:
                    remove(output)
                    _run(list(map(str, command)), timing)
        self.timings += timings
        return timings


def corpusmill(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "corpusmill", *arguments]


def remove(path: Path | None) -> None:
    if path and path.is_dir():
        shutil.rmtree(path)
    elif path:
        path.unlink(missing_ok=True)


def use_two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def _run(command: list[str], timing: Timing) -> None:
    os.sync()  # or one contender would pay for writing out another's files
    variables = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONDONTWRITEBYTECODE": ""}
    starter = [sys.executable, "-S", "-c", _STARTER, *command]
    ran = subprocess.run(starter, env=variables, capture_output=True, text=True)
    if ran.returncode:
        raise SystemExit(f"{timing.name} failed:\n{ran.stderr[-3000:]}")
    printed, _, figures = ran.stdout.rstrip().rpartition("\n")
    seconds, cpu, memory = figures.split()
    timing.seconds.append(float(seconds))
    timing.cpu.append(float(cpu))
    timing.memory = max(timing.memory, int(memory))
    timing.printed.append(printed.rstrip().rpartition("\n")[2])
    print(f"{float(seconds):7.1f} s {int(memory) / 1e6:6.0f} MB  {timing.name}", file=sys.stderr)
