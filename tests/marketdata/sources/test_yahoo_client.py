"""Failures of the connection, as curl_cffi and requests raise them against servers and proxies that fail that way."""

from datetime import date

import pytest
from curl_cffi.requests import exceptions as curl
from requests import exceptions as requests

from prereg.marketdata.bars import Request
from prereg.protocol.errors import UnavailableError

from support import walks
from support.fake_yahoo import Retriever

REQUEST = Request(("AAA",), date(2019, 12, 2), date(2019, 12, 31), may_be_absent=("AAA",))
LOGIN = "the proxy wants a login, HTTP 407"
UNTRUSTED = "the TLS certificate is not trusted"
HANDSHAKE = "the TLS handshake failed"


@pytest.fixture
def run(tmp_path):
    return Retriever(tmp_path / "cache", walks(), REQUEST)


@pytest.mark.parametrize(
    ("error", "outcome", "attempts"),
    [
        (curl.ConnectionError("curl: (7) CONNECT tunnel failed, response 407. See the manual"), LOGIN, 1),
        (requests.ProxyError("OSError('Tunnel connection failed: 407 Proxy Authentication Required')"), LOGIN, 1),
        (curl.ProxyError("curl: (56) CONNECT tunnel failed, response 403"), "the proxy answered HTTP 403", 4),
        (requests.ProxyError("Unable to connect to proxy secret.example:4070"), "no connection to the proxy", 4),
        (curl.CertificateVerifyError("curl: (60) SSL: certificate subject name 'secret' does not match"), UNTRUSTED, 1),
        (requests.SSLError("[SSL: CERTIFICATE_VERIFY_FAILED] self-signed certificate"), UNTRUSTED, 1),
        (curl.SSLError("curl: (35) TLS connect error: WRONG_VERSION_NUMBER"), HANDSHAKE, 4),
        (requests.SSLError("[SSL: WRONG_VERSION_NUMBER] wrong version number"), HANDSHAKE, 4),
        (curl.Timeout("curl: (28) Operation timed out after 30407 milliseconds"), "timed out", 4),
        (requests.ReadTimeout("Read timed out."), "timed out", 4),
        (curl.DNSError("curl: (6) Could not resolve host: secret.example"), "no connection", 4),
    ],
)
def test_the_cause_is_named_and_its_text_is_kept_out_of_the_ledger(run, error, outcome, attempts):
    run.yahoo.network_error = error
    with pytest.raises(UnavailableError, match=outcome) as raised:
        run()
    assert run.outcomes("AAA") == [outcome] * attempts
    assert "secret" not in str(raised.value)
    run.yahoo.recover()
    assert len(run().dates) == 22


def test_a_reply_of_407_is_the_proxys(run):
    run.yahoo.fail("AAA", 407)
    with pytest.raises(UnavailableError, match=LOGIN) as raised:
        run()
    assert "HTTPS_PROXY" in raised.value.remedy
