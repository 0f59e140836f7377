"""Every test fails if it tries to reach another machine."""

import sys

from fake_yahoo import no_real_session  # noqa: F401
from hypothesis import settings

settings.register_profile("repeatable", deadline=None, derandomize=True, database=None)
settings.load_profile("repeatable")

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_attempts = []


def _refuse_other_machines(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple) and arguments[1][0] not in _LOOPBACK:
        _attempts.append(arguments[1])
        raise RuntimeError(f"a test tried to connect to {arguments[1]}")


sys.addaudithook(_refuse_other_machines)


def pytest_runtest_teardown():
    # A library may swallow the exception above, so the attempt itself fails the test.
    attempts, _attempts[:] = list(_attempts), []
    assert not attempts, f"connections to other machines: {attempts}"
