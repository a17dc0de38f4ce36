"""The scaling benchmark reports what it measured. No time here is real."""

import pytest
from bench import scaling
from bench.__main__ import main
from threadpoolctl import threadpool_info

import gemmkit


@pytest.mark.parametrize(
    ("most", "groups", "counts"),
    [
        (1, [2], [1]),
        (10, [4, 6], [1, 2, 4, 8, 10]),
        (96, [8] * 12, [1, 2, 4, 8, 16, 32, 48, 64, 96]),
        (60, [56, 56], [1, 2, 4, 8, 16, 32, 56, 60]),
    ],
)
def test_the_thread_counts_include_whole_groups(most, groups, counts):
    assert scaling.thread_counts(most, groups) == counts


def test_each_library_is_timed_on_each_count(monkeypatch, capsys, tmp_path):
    pytest.importorskip("matplotlib", reason="draws the plot")

    def seconds(call, span):
        threads = gemmkit.get_num_threads()
        assert {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"} == {threads}
        return 1e-6 / threads if call.func is gemmkit.matmul else 2e-6

    monkeypatch.setattr(scaling, "seconds_per_call", seconds)
    monkeypatch.setattr(scaling, "wait_until_idle", lambda: None)
    before, plot = gemmkit.get_num_threads(), tmp_path / "plot.png"
    try:
        assert main(["scaling", "--sides", "10", "--threads", "2", "--plot", str(plot)]) == 0
    finally:
        gemmkit.set_num_threads(before)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[-4:-2]]
    assert rows == [["1", "2.0", "1.00", "1.0", "1.00"], ["2", "4.0", "2.00", "1.0", "1.00"]]
    assert plot.read_bytes().startswith(b"\x89PNG")
