from importlib.util import find_spec

import pytest


class NeedsPyTorch(pytest.Module):
    def collect(self):
        pytest.skip("PyTorch is too large for the test extra")


def pytest_pycollect_makemodule(module_path, parent):
    return None if find_spec("torch") else NeedsPyTorch.from_parent(parent, path=module_path)


@pytest.fixture(autouse=True)
def seeded_and_restored():
    import torch

    torch.manual_seed(0)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
