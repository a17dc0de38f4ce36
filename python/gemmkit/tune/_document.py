"""The routing report as Markdown and charts: a pure function of the timings."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from gemmkit._settings import variable_of
from gemmkit._tuning.notation import label
from gemmkit._tuning.timing import format_seconds
from gemmkit.tune._regret import Curve, noise_by_duration, summarize, threshold_curve
from gemmkit.tune._timings import Row, Timings

_BANDS = (1, 2, 5, 17, 65, 257, 1025)  # Where each row and column of the map begins.


def render(timings: Timings) -> dict[str, str]:
    """The text of each file of the report, by name."""
    curves = [threshold_curve(timings, knob) for knob in timings.thresholds]
    try:
        from gemmkit.tune._charts import curves_chart, map_chart
    except ImportError:
        charts = {}
    else:
        charts = {"thresholds.svg": curves_chart(curves), "routes.svg": map_chart(timings.rows)}

    def chart(name: str, caption: str) -> str:
        return f"![{caption}]({name})" if charts else "(Install matplotlib for a chart of this.)"

    blocks = [
        "# gemmkit routing report",
        f"{timings.host.summary()}; measured {timings.created}.".replace("\n", "; "),
        *_regret(timings.rows),
        *_map(timings.rows),
        chart("routes.svg", "The best route of each shape"),
        *_thresholds(curves),
        chart("thresholds.svg", "Regret as each threshold moves"),
        *_noise(timings),
        *_proposals(curves),
    ]
    return {**charts, "report.md": "\n\n".join(blocks) + "\n"}


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _regret(rows: Sequence[Row]) -> Iterator[str]:
    regret = summarize(rows)
    yield "## Regret"
    yield "Regret is the time of the planner's choice over that of the best eligible route."
    figures = f"{regret.geomean:.3f}", f"{regret.worst:.2f}", regret.over_ten_percent
    yield _table(
        ("Shapes", "Geomean", "Worst", "Over 10%", "Total time over the oracle's"),
        [(len(rows), *figures, f"{regret.total:.3f}")],
    )
    if losses := [row for row in sorted(rows, key=Row.regret)[::-1] if row.regret() > 1.05][:25]:
        header = "Type, m x n x k, layout", "Time", "Chosen", "Best", "Regret", "What differs"
        yield _table(header, map(_loss, losses))


def _loss(row: Row) -> list[object]:
    chosen, best = row.arms[0], row.best_arm()
    ours, theirs = (dict(re.findall(r"(\w+)='?(\w+)", arm.plan)) for arm in (chosen, best))
    differences = ", ".join(
        f"{field} {value} to {theirs[field]}"
        for field, value in ours.items()
        if theirs.get(field, value) != value and field not in ("route", "scratch_bytes")
    )
    time = format_seconds(row.seconds)
    return [label(row.shape), time, chosen.route, best.route, f"{row.regret():.2f}", differences]


def _map(rows: Sequence[Row]) -> Iterator[str]:
    def band(size: int) -> int:
        return max(start for start in _BANDS if start <= size)

    cells: dict[tuple[int, int], Counter[str]] = {}
    for row in rows:
        place = band(row.shape.k), band(min(row.shape.m, row.shape.n))
        cells.setdefault(place, Counter())[row.best_route()] += 1

    def cell(k: int, side: int) -> str:
        return ", ".join(f"{r} {n}" for r, n in cells.get((k, side), Counter()).most_common())

    yield "## The best route"
    yield (
        "The number of shapes that each route wins, by k (down) and the lesser of m and n. "
        "Within 2%, the planner's choice counts as the winner."
    )
    yield _table(
        ("k", *(f"from {side}" for side in _BANDS)),
        ((f"from {k}", *(cell(k, side) for side in _BANDS)) for k in _BANDS),
    )


def _thresholds(curves: Sequence[Curve]) -> Iterator[str]:
    yield "## Thresholds"
    yield (
        "Geomean regret as one knob moves, here against the best plan that any route or threshold "
        "gives. The plateau is the run of values within 0.5% of the best."
    )
    yield _table(
        ("Knob", "Current", "Plateau", "Value: regret"),
        (
            (
                f"`{curve.knob.upper()}`",
                curve.current,
                "{} to {}".format(*curve.plateau),
                ", ".join(
                    f"{v}: {r:.3f}" for v, r in zip(curve.values, curve.regrets, strict=True)
                ),
            )
            for curve in curves
        ),
    )


def _noise(timings: Timings) -> Iterator[str]:
    yield "## Noise and drift"
    yield "How far one plan's time moves from one round to the next."
    yield _table(
        ("Products from", "Shapes", "Median", "90th percentile"),
        (
            (
                format_seconds(n.from_seconds),
                n.shapes,
                f"{n.median:.1%}",
                f"{n.ninetieth_percentile:.1%}",
            )
            for n in noise_by_duration(timings.rows)
        ),
    )
    yield "The same products before and after the grid. Routes take turns, so drift hits all alike."
    probes = [(name, t, timings.drift_after[name]) for name, t in timings.drift_before.items()]
    yield _table(
        ("Probe", "Before", "After", "Change"),
        (
            (name, format_seconds(t), format_seconds(u), f"{u / t - 1:+.1%}")
            for name, t, u in probes
        ),
    )


def _proposals(curves: Sequence[Curve]) -> Iterator[str]:
    yield "## Proposed changes"
    yield "Each value is fitted on half of the shapes and judged on the other half, on its own."
    proposals = [(curve, curve.proposal) for curve in curves if curve.proposal]
    if not proposals:
        yield "None: no threshold gains more than 0.5% on the first half."
    for curve, proposal in sorted(proposals, key=lambda pair: pair[1].low):
        verdict = "It holds" if proposal.low > 1 else "The other half does not confirm it"
        yield (
            f"`{curve.knob.upper()}` from {curve.current} to {proposal.value}: "
            f"{proposal.fitted:.3f}x where fitted, {proposal.judged:.3f}x on the other half "
            f"(95% bootstrap interval {proposal.low:.3f} to {proposal.high:.3f}). "
            f"{verdict}. To try it:"
        )
        yield f"    {variable_of(curve.knob)}={proposal.value} gemmkit-tune-report"
