"""The SVG plot of `dpops tradeoff`: quality against ε, on a logarithmic axis."""

import math
from collections.abc import Sequence

import numpy as np

from dpops.monitoring.formatting import TITLES
from dpops.operations.tradeoff import Trial

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 610, 40, 310
_TEXT, _LINE, _GRID = "#444", "#1f6feb", "#e4e4e4"


def render_svg(trials: Sequence[Trial]) -> str:
    """Plot trials, given in order of rising ε. A trial with no ε is drawn as a baseline."""
    private = [(trial.epsilon, trial.quality) for trial in trials if trial.epsilon]
    ends = min(t.quality.low for t in trials) - 1e-9, max(t.quality.high for t in trials) + 1e-9
    span = math.log(private[0][0]) - 0.3, math.log(private[-1][0]) + 0.3

    def x(epsilon: float) -> float:
        return round(float(np.interp(math.log(epsilon), span, (_LEFT, _RIGHT))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, ends, (_BOTTOM, _TOP))), 1)

    def text(at_x: float, at_y: float, words: str, anchor: str = "middle") -> str:
        return f'<text x="{at_x}" y="{at_y}" text-anchor="{anchor}" fill="{_TEXT}">{words}</text>'

    def horizontal(value: float, style: str) -> str:
        return f'<path d="M{_LEFT} {y(value)}H{_RIGHT}" {style}/>'

    parts = [text(_LEFT, 22, f"Held-out {TITLES[trials[0].figure]}, with 95% intervals", "start")]
    for tick in np.linspace(*ends, 5):
        parts += [
            horizontal(tick, f'stroke="{_GRID}"'),
            text(_LEFT - 8, y(tick) + 4, f"{tick:.3g}", "end"),
        ]
    for baseline in (trial.quality.value for trial in trials if not trial.epsilon):
        parts.append(horizontal(baseline, f'stroke="{_TEXT}" stroke-dasharray="6 4"'))
        parts.append(text(_LEFT + 4, y(baseline) - 6, "no privacy", "start"))
    for epsilon, found in private:
        parts += [
            f'<path d="M{x(epsilon)} {y(found.low)}V{y(found.high)}" stroke="{_LINE}"/>',
            f'<circle cx="{x(epsilon)}" cy="{y(found.value)}" r="4" fill="{_LINE}"/>',
            text(x(epsilon), _BOTTOM + 24, f"ε = {epsilon:g}"),
        ]
    points = " ".join(f"{x(epsilon)},{y(found.value)}" for epsilon, found in private)
    parts.append(f'<polyline points="{points}" fill="none" stroke="{_LINE}" stroke-width="2"/>')
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 350" font-family="sans-serif" '
        f'font-size="13"><rect width="640" height="350" fill="white"/>{"".join(parts)}</svg>\n'
    )
