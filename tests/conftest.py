"""Every test fails if it tries to reach another machine. The ETF study is run once for all that need it."""

import sys

import pytest
from hypothesis import settings

from prereg.runner import Study

from support import SHARED
from support.fake_yahoo import no_real_session  # noqa: F401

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


@pytest.fixture(scope="session")
def etf_run(tmp_path_factory):
    """Both panels on the real prices. Mark its tests with `xdist_group("etf")`, and leave the study as it is."""
    study = Study.init(tmp_path_factory.mktemp("etf"), "etf-contracts")
    study.freeze()
    return study.run(data=SHARED / "data" / "etfs")
