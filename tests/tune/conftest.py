import pytest

from gemmkit import _native


@pytest.fixture(autouse=True)
def _forget_setters():
    """Loading a profile and running a command both change the settings of the whole process."""
    yield
    for setting in (*range(len(_native.KNOBS)), _native.THREADS_SETTING, _native.STRICT_SETTING):
        _native.set_setting(setting, _native.UNSET)
