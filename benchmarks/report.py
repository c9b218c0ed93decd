"""The results as Markdown tables, and as a chart."""

from collections.abc import Sequence
from html import escape

from benchmarks.measure import TENTH, Goal, Timing

_BAR_LEFT, _BAR_WIDTH, _ROW = 420, 300, 26


def tables(goals: Sequence[Goal]) -> str:
    lines = ["| Job | Against | Measured |", "|---|---|---|"]
    growth: dict[str, dict[str, str]] = {}
    for goal in goals:
        if goal.against == TENTH:
            growth.setdefault(goal.job, {})[goal.unit] = _figure(goal).partition(" ")[0]
        else:
            lines.append(f"| {goal.job} | {goal.against} | {_figure(goal)} |")
    lines += ["", f"Against {TENTH}:", "", "| Job | Memory | Time |", "|---|--:|--:|"]
    for job, found in growth.items():
        lines.append(f"| {job} | {found['Memory']} | {found.get('Time', '')} |")
    return "\n".join([*lines, ""])


def details(goals: Sequence[Goal], timings: Sequence[Timing]) -> str:
    """For whoever tunes: each run, and the figures that are short of their targets."""
    lines = [
        f"{each.median:7.1f} s ({min(each.seconds):.1f} to {max(each.seconds):.1f}) "
        f"{each.memory / 1e6:6.0f} MB  {each.name}"
        for each in timings
    ]
    lines += [
        f"Missed: {goal.job} against {goal.against}: {_figure(goal)}, for {goal.target:g}"
        for goal in goals
        if not goal.met
    ]
    return "\n".join(lines)


def chart(goals: Sequence[Goal]) -> str:
    ratios = (x for x in goals if x.unit == "times as fast")
    whole = (x for x in ratios if "CPU time" not in x.job and "marginal" not in x.job)
    shown = [goal for goal in whole if goal.target > 2 or "their tokenizer" in goal.job]
    unit = _BAR_WIDTH / max(goal.figure for goal in shown)
    height = _ROW * len(shown) + 56
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 {height}" width="780" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="780" height="{height}" fill="#fff"/>',
        '<text x="12" y="24" font-weight="bold">Times as fast, whole process, on two cores</text>',
    ]
    for number, goal in enumerate(shown):
        y, end = 44 + _ROW * number, goal.figure * unit
        label = escape(f"{goal.job.partition(',')[0]} against {goal.against}".replace("`", ""))
        parts += [
            f'<text x="{_BAR_LEFT - 10}" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{_BAR_LEFT}" y="{y}" width="{end:.0f}" height="17" fill="#2f6f9f"/>',
            f'<text x="{_BAR_LEFT + end + 8:.0f}" y="{y + 13}">{goal.figure:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def _figure(goal: Goal) -> str:
    digits = 0 if goal.figure >= 30 else 1 if goal.figure >= 3 else 2
    return f"{goal.figure:.{digits}f}{' ' * (goal.unit[0] != '%')}{goal.unit}"
