import pytest

pytest.register_assert_rewrite("support")


def pytest_report_header():
    import gemmkit

    info = gemmkit.info()
    return f"gemmkit: {info['isa']} of {', '.join(info['available_isas'])}"
