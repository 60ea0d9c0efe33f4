import signal

import pytest

collect_ignore_glob = ["ops/table/*"]  # `ops.samples` imports these


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run the slow tests too")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
    config.addinivalue_line("markers", "thorough: too slow to run without --thorough")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[x for x in items if x.get_closest_marker("thorough")])
        items[:] = [each for each in items if not each.get_closest_marker("thorough")]
