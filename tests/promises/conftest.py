import signal
from contextlib import contextmanager

import pytest


def pytest_collection_modifyitems(items):
    """The models here are trained briefly or overloaded on purpose."""
    for item in items:
        if item.path.parent.name == "promises":
            item.add_marker(pytest.mark.filterwarnings("ignore::UserWarning"))


@pytest.fixture
def alarm():
    """`with alarm(seconds, error)` raises the error as Ctrl-C would, if the block runs so long."""

    @contextmanager
    def alarm(seconds, error):
        def ring(*_):
            raise error

        before = signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)

    return alarm
