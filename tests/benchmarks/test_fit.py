"""Recording the times of plans, and fitting a profile to them."""

import lzma
from pathlib import Path

import pytest
from bench import fit, record
from bench.cases import BenchmarkError
from bench.recording import Problem, Recording, neighbours

from gemmkit import _native

STORED = sorted(Path(record.__file__).with_name("recordings").glob("*.xz"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_most_plans_of_a_profile_are_in_its_recording_on_any_host(path):
    recording = Recording.read(path)
    digests = recording.replay(_native.cpu_numbers(recording.profile))
    timed = [x in problem.plans for x, problem in zip(digests, recording.problems, strict=True)]
    assert len(timed) >= 2000 and sum(timed) > 0.7 * len(timed), "run: python -m bench record"


def test_what_is_recorded_is_what_replay_chooses(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "OTHER_WORK", (1000,))
    record.record(12, seed=1, rounds=2).write(tmp_path / "new")
    recording = Recording.read(tmp_path / "new")
    usual = recording.replay(_native.cpu_numbers(recording.profile))
    timed = [(x, p.plans) for x, p in zip(usual, recording.problems, strict=True) if p.plans]
    assert len(timed) > 4 and all(x in plans and len(plans[x]) == 2 for x, plans in timed)


def test_the_fit_finds_a_planted_gain_and_nothing_else():
    problems = [Problem(shape.record(), {}, {}) for shape in record.draw_shapes(600, seed=0)]
    recording = Recording("made up", "zen5", "avx512", [48 << 10, 1 << 20, 32 << 20], 2, problems)
    start = _native.cpu_numbers("zen5")
    better = start | {"near_rhs_fast": neighbours("near_rhs_fast", start)[0]}
    pairs = list(zip(problems, *map(recording.replay, (start, better)), strict=True))
    for problem, old, new in pairs:
        problem.plans.update(dict.fromkeys((old, new), [(100, 200)] * 2))
    assert fit.fit(recording, start) == start
    for problem, _, new in pairs:
        problem.plans[new] = [(50, 100)] * 2
    assert {round(fit.regret(problem, old), 6) for problem, old, _ in pairs} == {1, 2}
    first = {"near_rhs_fast": start["near_rhs_fast"]} | start  # Or another number would stand in.
    assert fit.fit(recording, first) == better


def test_a_second_timing_overrules_the_first():
    first = {1: [(200, 200)] * 2, 2: [(100, 100)] * 2}
    again = {1: [(110, 110), (900, 900), (110, 110)], 2: [(100, 100)] * 3}
    assert fit.confirmed_regret(Problem("", first, {}), 1) == pytest.approx(2)
    assert fit.confirmed_regret(Problem("", first, again), 1) == pytest.approx(1.1)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"text", "is not a recording"), (lzma.compress(b'{"version": 9}'), "has format 9, not 2")],
)
def test_another_file_is_refused(tmp_path, data, message):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(BenchmarkError, match=message):
        Recording.read(tmp_path / "file")
