"""The one judge of "is it faster"."""

import random

import pytest

from gemmkit._tuning.judge import judge


def noisy(rng, speedup, noise, rounds=7):
    def times(seconds):
        return [seconds * rng.lognormvariate(0, noise) for _ in range(rounds)]

    return times(1), times(1 / speedup)


def test_the_speed_up_is_the_geomean_of_each_products_median():
    verdict = judge([([2, 2, 9], [1, 1, 1]), ([8, 8], [1, 1])], 0.05)
    assert (verdict.speedup, verdict.worst, verdict.products) == pytest.approx((4, 2, 2))


def test_one_interrupted_round_and_a_drift_change_nothing():
    old = [1.1 * 2**number for number in range(7)]
    new = [2.0**number for number in range(7)]
    new[3] *= 50
    verdict = judge([(old, new)], 0.03)
    assert verdict.is_faster and (verdict.speedup, verdict.margin) == pytest.approx((1.1, 0.03))


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.3])
def test_noise_seldom_wins_and_a_clear_gain_nearly_always(noise):
    rng = random.Random(0)
    for speedup, least, most in ((1, 0, 30), (1.05 + 10 * noise, 950, 1000)):
        wins = sum(judge([noisy(rng, speedup, noise)], 0.03).is_faster for _ in range(1000))
        assert least <= wins <= most


@pytest.mark.parametrize(("loser", "wins"), [(0.95, True), (0.7, False)])
def test_no_product_may_lose_much_for_the_others(loser, wins):
    assert judge([([1.2], [1])] * 5 + [([loser], [1])], 0.05).is_faster == wins


def test_no_products_are_no_win_and_no_rounds_are_refused():
    assert not judge([], 0.05).is_faster
    with pytest.raises(ValueError, match="no rounds"):
        judge([([], [])], 0.05)
