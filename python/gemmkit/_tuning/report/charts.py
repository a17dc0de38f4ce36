"""The routing report's charts, as SVG. Only this module needs matplotlib."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from gemmkit._tuning.recording import TimedShape
from gemmkit._tuning.report.regret import Curve, best_route


def _svg(figure: Any) -> str:
    text = io.StringIO()
    # No date and no random ids: the same timings give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "gemmkit", "svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()


def curves_chart(curves: Sequence[Curve]) -> str:
    rows = max(1, -(-len(curves) // 4))
    figure = Figure(figsize=(14, 3.2 * rows), layout="constrained")
    for place, curve in enumerate(curves, start=1):
        axes = figure.add_subplot(rows, 4, place)
        first, last = map(curve.values.index, curve.plateau)
        axes.axvspan(first - 0.3, last + 0.3, color="#dcefdc", label="plateau")
        axes.axvline(curve.values.index(curve.current), color="0.4", ls="--", label="current")
        axes.plot(curve.regrets, "o-")
        axes.set_xticks(range(len(curve.values)), map(str, curve.values), rotation=30)
        axes.set(title=curve.knob.upper(), ylabel="geomean regret")
        axes.ticklabel_format(axis="y", useOffset=False)
        if place == 1:
            axes.legend()
    return _svg(figure)


def map_chart(rows: Sequence[TimedShape]) -> str:
    figure = Figure(figsize=(14, 6), layout="constrained")
    groups: dict[str, list[TimedShape]] = {}
    for row in sorted(rows, key=best_route):
        groups.setdefault(best_route(row), []).append(row)
    losses = [row for row in rows if row.regret() > 1.1]
    for place, label in enumerate(("k", "max(m, n)")):
        axes = figure.add_subplot(1, 2, place + 1)
        for (route, group), marker in zip(groups.items(), "os^vDP*Xph<>", strict=False):
            axes.scatter(*_coordinates(group, label), marker=marker, s=24, label=route)
        ring: dict[str, Any] = {"s": 150, "facecolors": "none", "edgecolors": "black"}
        axes.scatter(*_coordinates(losses, label), label="regret over 10%", **ring)
        axes.set(xscale="log", yscale="log", xlabel="min(m, n)", ylabel=label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return _svg(figure)


def _coordinates(rows: Sequence[TimedShape], vertical: str) -> tuple[list[int], list[int]]:
    shapes = [row.shape for row in rows]
    return [min(s.m, s.n) for s in shapes], [
        s.k if vertical == "k" else max(s.m, s.n) for s in shapes
    ]
