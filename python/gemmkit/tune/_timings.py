"""The raw timings behind a routing report, and their stored form."""

import json
import statistics
from dataclasses import asdict, dataclass

from gemmkit._host import Host
from gemmkit._tuning.notation import from_short, to_short
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import paired_ratio

FORMAT, VERSION = "gemmkit-route-timings", 1
TIE = 1.02


@dataclass
class Arm:
    """One plan, and its time in each round. One that fell far behind has only the first rounds."""

    route: str
    plan: str
    seconds: list[float]


@dataclass
class Row:
    """One shape. The first arm is the planner's choice."""

    shape: Shape
    arms: list[Arm]
    routes: dict[str, int]  # The arm of each eligible route.
    thresholds: dict[str, list[int]]  # The arm that each value of each knob leads to.

    @property
    def seconds(self) -> float:
        return statistics.median(self.arms[0].seconds)

    def costs(self) -> list[float]:
        """Each arm's time over that of the planner's choice."""
        chosen = self.arms[0].seconds
        return [paired_ratio(arm.seconds, chosen[: len(arm.seconds)]) for arm in self.arms]

    def contenders(self) -> list[int]:
        return [0, *self.routes.values()]

    def best_arm(self) -> Arm:
        """Routes often run the same code, so the planner's choice keeps a tie."""
        if self.regret() <= TIE:
            return self.arms[0]
        return self.arms[min(self.contenders(), key=self.costs().__getitem__)]

    def best_route(self) -> str:
        return self.best_arm().route

    def regret(self) -> float:
        """The time of the planner's choice over that of the best route."""
        costs = self.costs()
        return 1 / min(costs[arm] for arm in self.contenders())


@dataclass
class Timings:
    created: str
    host: Host
    knobs: dict[str, int]  # The value that each threshold had.
    thresholds: dict[str, list[int]]  # The values that were tried, ascending.
    drift_before: dict[str, float]
    drift_after: dict[str, float]
    rows: list[Row]

    def to_json(self) -> str:
        rows = [asdict(row) | {"shape": to_short(row.shape)} for row in self.rows]
        fields = {"format": FORMAT, "version": VERSION, **asdict(self), "rows": rows}
        return json.dumps(fields) + "\n"

    @staticmethod
    def from_json(text: str | bytes) -> "Timings":
        """Raise ValueError, with the cause, for anything but intact timings."""
        try:
            fields = json.loads(text)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise ValueError("it does not hold the timings of a routing report")
        if (version := fields.pop("version", None)) != VERSION:
            raise ValueError(
                f"it has format version {version!r:.40}, and this gemmkit reads {VERSION}"
            )
        try:
            fields["host"] = Host(**fields["host"])
            for row in fields["rows"]:
                row["shape"] = from_short(**row["shape"])
                row["arms"] = [Arm(**arm) for arm in row["arms"]]
            fields["rows"] = [Row(**row) for row in fields["rows"]]
            timings = Timings(**fields)
            if timings._is_consistent():
                return timings
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"it is damaged ({error!r:.200})") from None
        raise ValueError("it is damaged (its parts do not fit each other)")

    def _is_consistent(self) -> bool:
        times = [*self.drift_before.values(), *(self.drift_after[s] for s in self.drift_before)]
        for row in self.rows:
            times += [seconds for arm in row.arms for seconds in arm.seconds]
            places = [*row.contenders(), *(i for arms in row.thresholds.values() for i in arms)]
            if not (
                all(isinstance(i, int) and 0 <= i < len(row.arms) for i in places)
                and all(2 <= len(arm.seconds) <= len(row.arms[0].seconds) for arm in row.arms)
                and all(len(row.thresholds[k]) == len(v) for k, v in self.thresholds.items())
            ):
                return False
        return (
            len(self.rows) >= 2
            and all(1e-12 < seconds < 1e6 for seconds in times)
            and all(self.knobs[knob] in values for knob, values in self.thresholds.items())
        )
