"""The search, on an imaginary machine with a fake clock."""

import math
import random
from dataclasses import replace

import pytest

from gemmkit._tuning.knobs.sweep import MAX_SAMPLED, Axis, KnobSweep
from gemmkit._tuning.shape import Shape

P, Q, R = (Shape(side, side, side) for side in (10, 20, 30))
X, Y = Axis("x", (1, 2, 4, 8, 16), [P, Q]), Axis("y", (1, 2, 4, 8, 16), [R])
SAMPLE = [Shape(side, 1, 1) for side in range(1, MAX_SAMPLED + 4)]


class FakeMachine:
    """A probe takes `cost(probe, x, y, now)`; each timing moves the clock by 10 ms."""

    def __init__(self, cost, noise=0.0, seed=0, plan=lambda probe, x, y: (x, y)):
        self.cost, self.noise, self.plan_of = cost, noise, plan
        self.random, self.now, self.timed, self.announced = random.Random(seed), 0.0, [], []

    def plan(self, probe, knobs):
        return self.plan_of(probe, **knobs)

    def seconds(self, probe, knobs):
        self.now += 0.01
        self.timed.append((probe, knobs["x"], knobs["y"]))
        return self.cost(probe, **knobs, now=self.now) * self.random.lognormvariate(0, self.noise)

    def search(self, axes=(X, Y), x=4, y=4, sample=(), **options):
        search = KnobSweep(self, {"x": x, "y": y}, repeats=7, clock=lambda: self.now, **options)
        return search.run(axes, sample, lambda *progress: self.announced.append(progress))

    def values(self, *axes, **options):
        return {knob: verdict.value for knob, verdict in self.search(*axes, **options).items()}


def bowl(value, best):
    return 1 + 0.3 * abs(math.log2(value / best))


def test_a_clear_gain_is_found_and_measured():
    verdicts = FakeMachine(lambda probe, x, y, now: bowl(x, 16)).search()
    assert (verdicts["x"].value, verdicts["x"].speedup) == (16, pytest.approx(1.6))
    assert (verdicts["y"].value, verdicts["y"].speedup) == (4, 1.0)


@pytest.mark.parametrize(("time", "expected"), [(0.97, 4), (0.90, 8)])
def test_a_small_gain_does_not_displace_the_default(time, expected):
    machine = FakeMachine(lambda probe, x, y, now: time if x == 8 else 1)
    assert machine.values([X]) == {"x": expected}


@pytest.mark.parametrize("noise", [0.02, 0.1, 0.3])
def test_noise_alone_tunes_nothing(noise):
    for seed in range(20):
        assert FakeMachine(lambda *_, **__: 1, noise, seed).values() == {"x": 4, "y": 4}


def test_the_margin_grows_with_the_noise():
    calm, noisy = (FakeMachine(lambda *_, **__: 1, noise).search([X])["x"] for noise in (0, 0.3))
    assert {score.margin for score in calm.verdicts.values()} == {0.05}
    assert min(score.margin for score in noisy.verdicts.values()) > 0.1


def test_a_machine_that_speeds_up_tunes_nothing():
    assert FakeMachine(lambda probe, x, y, now: math.exp(-now / 2)).values() == {"x": 4, "y": 4}


def test_runs_agree_when_two_winners_tie():
    def cost(probe, x, y, now):
        return 0.7 if x >= 8 else 1

    assert {FakeMachine(cost, 0.01, seed).values([X])["x"] for seed in range(20)} == {8}


def test_a_winner_must_win_again():
    verdict = FakeMachine(lambda probe, x, y, now: 0.5 if x == 8 and now < 0.705 else 1).search()[
        "x"
    ]
    assert verdict.verdicts[8].is_faster
    assert (verdict.value, verdict.reason) == (4, "8 did not win again (1.00x)")


@pytest.mark.parametrize("victim", [Q, SAMPLE[0], SAMPLE[-1]])
def test_a_gain_at_another_products_expense_is_refused(victim):
    def cost(probe, x, y, now):
        return (1.3 if probe == victim else 0.85) if x == 8 else 1

    assert FakeMachine(cost).values(sample=SAMPLE)["x"] == 4


def test_a_large_gain_on_most_products_outweighs_one_loss():
    def cost(probe, x, y, now):
        return (1.5 if probe == Q else 0.7) if x == 8 else 1

    assert FakeMachine(cost).values(sample=SAMPLE)["x"] == 8


def test_harm_that_a_knobs_own_probes_do_not_show_is_found_in_the_sample():
    def cost(probe, x, y, now):
        return 2 if x == 1000 and probe in SAMPLE else 1

    assert FakeMachine(cost).values([X], x=1000) == {"x": 1000}
    assert FakeMachine(cost).values([X], x=1000, sample=SAMPLE) == {"x": 16}


def test_the_runner_up_is_taken_if_the_best_value_does_harm_elsewhere():
    def cost(probe, x, y, now):
        return {16: 3 if probe == SAMPLE[-1] else 0.5, 8: 0.7}.get(x, 1)

    verdict = FakeMachine(cost).search([X], sample=SAMPLE)["x"]
    assert (verdict.value, verdict.speedup) == (8, pytest.approx(1 / 0.7))


def test_a_failed_check_falls_back_to_a_rival_and_not_to_a_bad_start():
    def cost(probe, x, y, now):
        return {1: 0.2 if now < 1.13 else 1.1, 8: 0.4}.get(x, 1)

    machine = FakeMachine(cost)
    assert machine.values([X], x=1000) == {"x": 8}
    assert [verdict.value for _, verdict in machine.announced] == [1, 8, 8]


def test_a_knob_takes_over_from_one_whose_value_is_withdrawn():
    """Either knob alone can turn on the threads, and the one that does hides the other."""

    def plan(probe, x, y):
        return "x" if x == 1 else "y" if y == 1 else "neither"

    def cost(probe, x, y, now):
        return {"x": 0.5 if now < 0.57 else 1, "y": 0.5, "neither": 1}[plan(probe, x, y)]

    machine = FakeMachine(cost, plan=plan)
    assert machine.values() == {"x": 4, "y": 1}
    assert [verdict.value for _, verdict in machine.announced if verdict.knob == "x"][:2] == [1, 4]


def test_unmasked_gains_have_to_be_harmless_with_the_real_knobs():
    def cost(probe, x, y, now):
        return (0.5 if y == 0 else 1.5) if x == 8 else 1

    assert FakeMachine(cost).values([replace(X, unmasking={"y": 0})], sample=[P, Q]) == {"x": 4}


def test_a_second_pass_returns_to_a_knob_that_another_hid():
    def plan(probe, x, y):
        return (x, y) if y > 1 else y

    def cost(probe, x, y, now):
        return bowl(x, 8) * bowl(y, 4) if y > 1 else 9

    machine = FakeMachine(cost, plan=plan)
    assert machine.values(x=1, y=1) == {"x": 8, "y": 4}
    stages = [progress for progress, _ in machine.announced]
    assert stages[:3] == ["pass 1, knob 1/2", "pass 1, knob 2/2", "pass 2, knob 1/2"]


def test_two_knobs_that_hide_each_other_are_unmasked():
    def machine():
        return FakeMachine(
            lambda probe, x, y, now: bowl(max(x, y), 2), plan=lambda _, x, y: max(x, y)
        )

    assert machine().values() == {"x": 4, "y": 4}
    assert machine().values([replace(X, unmasking={"y": 0}), Y]) == {"x": 2, "y": 2}


def test_a_win_that_does_not_last_is_taken_back():
    machine = FakeMachine(lambda probe, x, y, now: 0.5 if x == 8 and now < 1.2 else 1)
    assert machine.values()["x"] == 4
    steps = [(v.value, v.reason) for _, v in machine.announced if v.knob == "x"]
    assert steps[:2] == [(8, "won twice"), (4, "no other value is surely faster")]


def test_only_distinct_plans_are_timed_and_only_once_when_nothing_changes():
    machine = FakeMachine(lambda *_, **__: 1, plan=lambda probe, x, y: probe == P and x > 4)
    machine.search()
    assert len(machine.timed) == 2 * 7 and {probe for probe, *_ in machine.timed} == {P}


@pytest.mark.parametrize(
    ("deadline", "reached"), [(0, []), (0.3, []), (0.9, ["x"]), (2, ["x", "y"])]
)
def test_the_deadline_is_kept_and_drops_the_knob_in_hand(deadline, reached):
    machine = FakeMachine(lambda *_, **__: 1)
    assert list(machine.search(deadline=deadline)) == reached
    assert machine.now <= deadline
