"""These two benchmarks report what they measured. No time here is real."""

import itertools
import subprocess

from bench import crowding, growth
from bench.__main__ import main

import gemmkit
from gemmkit._tuning.shape import Shape


def test_crowding_reports_its_ratios_and_leaves_no_process_behind(monkeypatch, capsys):
    started, popen, measure = [], subprocess.Popen, crowding.mean_seconds

    def start(command, **options):
        process = popen(command, **options)
        started.extend([process] * (crowding.BUSY_LOOP in command))
        return process

    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(crowding, "SPAN", 0)
    monkeypatch.setattr(crowding, "SHAPES", [Shape(9, 9, 9)])
    monkeypatch.setattr(crowding, "mean_seconds", lambda call, n: measure(call, n) * 0 + n)
    before = gemmkit.get_num_threads()
    try:
        assert main(["crowding", "--rounds", "1", "--threads", "2"]) == 0
    finally:
        gemmkit.set_num_threads(before)
    printed = capsys.readouterr().out
    assert "is 32.00; the target is 1.3" in printed
    assert printed.count("is 2.00; the target is 1.2") == 2
    assert [process.poll() is None for process in started] == [False] * 3


def test_growth_divides_the_time_by_the_work(monkeypatch, capsys):
    monkeypatch.setattr(growth, "SHAPES", [(101, 3, 2)])
    monkeypatch.setattr(growth.time, "perf_counter", itertools.count().__next__)
    assert main(["growth", "--rounds", "1"]) == 0
    usual, large = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
    assert (usual[0], usual[-1], large[0], large[-1]) == ("101", "1.00", "1010", "0.10")
