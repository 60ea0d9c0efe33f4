import pytest
from cuda import machine


@pytest.fixture(autouse=True)
def gpu():
    with machine.present():
        yield


@pytest.fixture(autouse=True, scope="module")
def every_kernel_assembles():
    yield
    machine.assemble_all()
