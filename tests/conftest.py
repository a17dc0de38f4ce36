import signal

import pytest

pytest.register_assert_rewrite("support")


def pytest_report_header():
    import gemmkit

    info = gemmkit.info()
    return f"gemmkit: {info['isa']} of {', '.join(info['available_isas'])}"


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and the tests of Ctrl-C would not end.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
