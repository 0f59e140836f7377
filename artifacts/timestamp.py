"""Requests and verifies RFC 3161 timestamps: an authority's signed statement that a message existed at a given time.

A token here is the authority's whole response, byte for byte, as `openssl ts -verify` reads it. `timestamp_token.py`
reads one, and `timestamp_signature.py` checks who signed it. Their libraries are imported on first use.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from prereg.artifacts.timestamp_token import MAX_TOKEN_BYTES, BadTokenError, as_bad_token, printable, read_claim
from prereg.protocol.errors import IntegrityError, UnavailableError, UsageError
from prereg.protocol.ledger.state import CLOCK_SLACK
from prereg.protocol.ledger.storage import Clock, utc_now

if TYPE_CHECKING:
    from http.client import HTTPResponse

TIMEOUT_SECONDS = 30.0

_USE_AS_SENT = "Use the token as the authority sent it, with the bytes that were stamped."


def request_stamp(url: str, message: bytes, clock: Clock = utc_now) -> bytes:
    """Ask the authority at `url` to stamp `message`, and return its token. Only a SHA-256 and a nonce are sent.

    A ledger keeps a token for good, so it is first checked as an audit will check it. Only the question of whether
    the authority is to be trusted is left open, since the auditor chooses the roots.

    Raises:
        UsageError: `url` is not a plain HTTP or HTTPS address.
        UnavailableError: The authority did not answer, or did not send a sound token for this request.
    """
    from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

    from prereg.artifacts.timestamp_signature import check_signature_without_roots

    check_url(url)
    request = TimestampRequestBuilder(message, HashAlgorithm.SHA256, nonce=True, cert_req=True).build()
    token = _post(url, request.as_bytes())
    try:
        claim = read_claim(token, message)
        if claim.nonce != request.nonce:
            raise BadTokenError("answers another request: its nonce differs")
        with as_bad_token("would fail an audit"):
            check_signature_without_roots(claim)
    except BadTokenError as fault:
        raise _unavailable(url, f"sent a reply that {fault}") from None
    now = clock()
    if claim.time - now > CLOCK_SLACK:
        raise UnavailableError(
            f"The timestamp authority at {url} gives the date as {claim.time:%Y-%m-%d}, and this computer as "
            f"{now:%Y-%m-%d}. An audit would take the ledger to be backdated.",
            "Correct this computer's clock, or use another authority.",
        )
    return token


def stamped_time(token: bytes, message: bytes) -> datetime:
    """The time, in UTC, that a token claims for `message`. Anyone can write such a claim: see `verify_stamp`.

    Raises:
        IntegrityError: The token is malformed, or is for another message.
    """
    with _as_integrity_error(_USE_AS_SENT):
        return read_claim(token, message).time


def verify_stamp(token: bytes, message: bytes, root_certificates: bytes) -> datetime:
    """The time, in UTC, at which an authority under one of the root certificates (in PEM) stamped `message`.

    The certificates must have been valid at that time. Revocation is not checked.

    Raises:
        UsageError: The root certificates cannot be read.
        IntegrityError: The token is malformed, is for another message, or was not signed under these roots.
    """
    from prereg.artifacts.timestamp_signature import check_signature

    roots = _read_roots(root_certificates)
    with _as_integrity_error(_USE_AS_SENT):
        claim = read_claim(token, message)
    remedy = "Check that the root certificate is the one that this authority publishes."
    with _as_integrity_error(remedy), as_bad_token("does not verify against the root certificate"):
        check_signature(claim, roots)
    return claim.time


@contextmanager
def _as_integrity_error(remedy: str) -> Iterator[None]:
    """Turn a `BadTokenError` into the error that callers see."""
    try:
        yield
    except BadTokenError as fault:
        raise IntegrityError(f"The timestamp {fault}.", remedy) from None


def _read_roots(pem: bytes) -> list[bytes]:
    """The DER of each certificate in a PEM file."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        return [root.public_bytes(Encoding.DER) for root in x509.load_pem_x509_certificates(pem)]
    except (ValueError, x509.InvalidVersion):
        remedy = "Give a file that has -----BEGIN CERTIFICATE-----; `openssl x509 -inform der` converts a binary one."
        raise UsageError("The root certificate cannot be read as PEM.", remedy) from None


def check_url(url: str) -> None:
    """Raise `UsageError` unless this is a plain HTTP or HTTPS address."""
    remedy = "Give the authority's address as http://HOST/PATH or https://HOST/PATH."
    if not _is_http_url(url):
        raise UsageError(f"{url!r} is not the URL of a timestamp authority.", remedy)
    if "@" in urlsplit(url).netloc:
        raise UsageError("The authority's URL may not hold a user name or password.", remedy)


def _is_http_url(url: str) -> bool:
    """Whether this is an HTTP or HTTPS URL, in printable ASCII without spaces, that has a valid host and port."""
    if not re.fullmatch(r"[!-~]+", url):
        return False
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        port = parts.port
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(host) and port != 0


def _unavailable(url: str, what: str) -> UnavailableError:
    return UnavailableError(f"The timestamp authority at {url} {what}.", "Try again later, or use another authority.")


def _post(url: str, query: bytes) -> bytes:
    """Send a timestamp request, and return the body of the reply."""
    from http.client import HTTPException
    from urllib import request

    opener = request.OpenerDirector()  # Unlike `urlopen`, it follows no redirect and opens no other scheme.
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler(), request.UnknownHandler()):
        opener.add_handler(handler)
    post = request.Request(url, query, {"Content-Type": "application/timestamp-query"})
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        with opener.open(post, timeout=TIMEOUT_SECONDS) as reply:
            if reply.status != 200:
                answer = f"answered with HTTP {reply.status}"
                if "Location" in reply.headers:
                    answer += f", a redirect to {printable(reply.headers['Location'])}"
                raise _unavailable(url, answer)
            return _read_body(reply, deadline)
    except (OSError, HTTPException, UnicodeError) as error:
        reason = getattr(error, "reason", error)
        raise _unavailable(url, f"did not answer ({printable(str(reason))})") from error


def _read_body(reply: "HTTPResponse", deadline: float) -> bytes:
    """The body, cut one byte past `MAX_TOKEN_BYTES`. A reply that trickles in past the deadline times out."""
    body = b""
    while True:
        piece = reply.read1(MAX_TOKEN_BYTES + 1 - len(body))
        if not piece:
            return body
        body += piece
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
