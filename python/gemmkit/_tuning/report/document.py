"""The report as Markdown and charts: a pure function of the recording."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from gemmkit._settings import variable_of
from gemmkit._tuning.display import table
from gemmkit._tuning.recording import Recording, TimedShape
from gemmkit._tuning.report import regret
from gemmkit._tuning.shape import NOTATION
from gemmkit._tuning.timing import format_seconds

_BANDS = (1, 2, 5, 17, 65, 257, 1025)  # Where each row and column of the map begins.
_MAX_LOSSES = 25
_DERIVED_FIELDS = ("route", "scratch_bytes", "seconds")

_markdown = partial(table, style="pipe")


def render(recording: Recording) -> dict[str, str]:
    """The text of each file of the report, by name."""
    curves = [regret.threshold_curve(recording, knob) for knob in recording.thresholds]
    try:
        from gemmkit._tuning.report.charts import curves_chart, map_chart
    except ImportError:
        charts = {}
    else:
        charts = {"thresholds.svg": curves_chart(curves), "routes.svg": map_chart(recording.rows)}

    def chart(name: str, caption: str) -> str:
        return f"![{caption}]({name})" if charts else "(Install matplotlib for a chart of this.)"

    blocks = [
        "# gemmkit routing report",
        f"{recording.host.summary()}; measured {recording.created}.".replace("\n", "; "),
        "## Regret",
        regret_summary(recording, "pipe"),
        *_losses(recording.rows),
        *_map(recording.rows),
        chart("routes.svg", "The best route of each shape"),
        *_thresholds(curves),
        chart("thresholds.svg", "Regret as each threshold moves"),
        *_noise(recording),
        *_proposals(curves),
    ]
    return {**charts, "report.md": "\n\n".join(blocks) + "\n"}


def regret_summary(recording: Recording, style: str = "simple") -> str:
    header = ("Timed", "Shapes", "Geomean", "Worst", "Over 1.10", "Of the total time")
    rows = [
        (way, len(recording.rows), f"{mean:.3f}", f"{worst:.2f}", count, f"{total:.3f}")
        for way, (mean, worst, count, total) in regret.regrets(recording).items()
    ]
    return (
        "A plan is one way to compute a product, and the planner chooses one for each shape.\n"
        "Regret is the time of its choice over that of the best plan timed, so 1 is perfect.\n"
        "In a loop the caches are warm. In a program, other work comes before each call.\n\n"
        + table(header, rows, style)
    )


def _losses(rows: Sequence[TimedShape]) -> Iterator[str]:
    losses = [row for row in rows if row.regret() > 1.05]
    losses = [row for row in losses if regret.best_plan(row) is not row.plans[0]]
    if losses:
        worst = sorted(losses, key=TimedShape.regret, reverse=True)[:_MAX_LOSSES]
        header = ("Shape", "Time", "Chosen route", "Best route", "Regret", "What else differs")
        yield f"The worst shapes, by the geomean of the ways to time them. {NOTATION}"
        yield _markdown(header, map(_loss, worst))


def _loss(row: TimedShape) -> list[object]:
    chosen = row.plans[0].fields
    best = regret.best_plan(row).fields
    differences = ", ".join(
        f"{name} {value} to {best[name]}"
        for name, value in chosen.items()
        if best.get(name, value) != value and name not in _DERIVED_FIELDS
    )
    time = format_seconds(regret.usual_seconds(row))
    return [row.shape, time, chosen["route"], best["route"], f"{row.regret():.2f}", differences]


def _map(rows: Sequence[TimedShape]) -> Iterator[str]:
    def band(size: int) -> int:
        return max(start for start in _BANDS if start <= size)

    cells: dict[tuple[int, int], Counter[str]] = {}
    for row in rows:
        place = band(row.shape.k), band(min(row.shape.m, row.shape.n))
        cells.setdefault(place, Counter())[regret.best_route(row)] += 1

    def cell(k: int, side: int) -> str:
        return ", ".join(f"{r} {n}" for r, n in cells.get((k, side), Counter()).most_common())

    yield "## The best route"
    yield (
        "A route is a kind of plan. These are the numbers of shapes that each wins, by k (down) "
        "and the lesser of m and n. Within 2% or the noise, the planner's choice is the winner."
    )
    yield _markdown(
        ("k", *(f"from {side}" for side in _BANDS)),
        ((f"from {k}", *(cell(k, side) for side in _BANDS)) for k in _BANDS),
    )


def _thresholds(curves: Sequence[regret.Curve]) -> Iterator[str]:
    rows = []
    for knob, current, values, regrets, (first, last), _ in curves:
        points = ", ".join(f"{x}: {y:.3f}" for x, y in zip(values, regrets, strict=True))
        rows.append((f"`{knob.upper()}`", current, f"{first} to {last}", points))
    yield "## Thresholds"
    yield (
        "A threshold is a knob that limits where a kind of plan is used. This is the geomean of "
        "the regret as one moves. The plateau is the run of values within 0.5% of the best."
    )
    yield _markdown(("Knob", "Current", "Plateau", "Value: regret"), rows)


def _noise(recording: Recording) -> Iterator[str]:
    yield "## Noise and drift"
    yield "How far one plan's time moves from one round of timing to the next."
    yield _markdown(
        ("Products from", "Shapes", "Median", "90th percentile"),
        (
            (format_seconds(seconds), shapes, f"{median:.1%}", f"{tail:.1%}")
            for seconds, shapes, median, tail in regret.noise_by_duration(recording.rows)
        ),
    )
    yield "The same products before and after the rest. Plans take turns, so drift hits all alike."
    rows = []
    for name, before in recording.drift_before.items():
        after = recording.drift_after[name]
        rows.append((name, *map(format_seconds, (before, after)), f"{after / before - 1:+.1%}"))
    yield _markdown(("Shape", "Before", "After", "Change"), rows)


def _proposals(curves: Sequence[regret.Curve]) -> Iterator[str]:
    yield "## Proposed changes"
    yield (
        "Each value is fitted on half of the shapes and judged on the other half, on its own. "
        "A speed-up is that of the shapes whose plan it changes."
    )
    proposals = [(curve, curve.proposal) for curve in curves if curve.proposal]
    if not proposals:
        yield "None: no value of a threshold is surely faster on several shapes of the first half."
    for curve, (value, fitted, held_out) in proposals:
        outcome = "It holds" if held_out.is_faster else "The other half does not confirm it"
        yield (
            f"`{curve.knob.upper()}` from {curve.current} to {value}: {fitted.speedup:.2f}x on "
            f"{fitted.products} shape(s) where fitted, {held_out.speedup:.2f}x on "
            f"{held_out.products} of the other half, where it has to pass "
            f"{1 + held_out.margin:.2f}x and slow no shape much. {outcome}. To try it:"
        )
        yield f"    {variable_of(curve.knob)}={value} gemmkit-tune-report"
