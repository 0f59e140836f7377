"""Requests and verifies RFC 3161 timestamps: an authority's signed statement that a message existed at a given time.

A token here is the authority's whole response, byte for byte, as `openssl ts -verify` reads it. Two libraries are
needed, and both are imported on first use: `asn1crypto` reads tokens as authorities really send them, and
`rfc3161-client` has OpenSSL check the signature and the chain of certificates.
"""

import hashlib
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from prereg.protocol.errors import IntegrityError, UnavailableError, UsageError

if TYPE_CHECKING:
    from http.client import HTTPResponse

    from cryptography.x509 import Certificate

TIMEOUT_SECONDS = 30.0
MAX_TOKEN_BYTES = 256 << 10

_ACCEPTED_HASHES = ("sha256", "sha384", "sha512")
_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class _Claim:
    """What a token says about a message, before its signature is checked."""

    time: datetime
    nonce: int | None
    """The random number of the request that the token answers."""


class _BadTokenError(Exception):
    """Its text completes a sentence that begins "The timestamp"."""


def request_stamp(url: str, message: bytes) -> bytes:
    """Ask the authority at `url` to stamp `message`, and return its token. Only a SHA-256 and a nonce are sent.

    Raises:
        UsageError: `url` is not a plain HTTP or HTTPS address.
        UnavailableError: The authority did not answer, or did not send a token for this request.
    """
    from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

    _check_url(url)
    request = TimestampRequestBuilder(message, HashAlgorithm.SHA256, nonce=True, cert_req=True).build()
    token = _post(url, request.as_bytes())
    try:
        claim = _read_claim(token, message)
    except _BadTokenError as fault:
        raise _unavailable(url, f"sent a reply that {fault}") from None
    if claim.nonce != request.nonce:
        raise _unavailable(url, "sent a reply that answers another request: its nonce differs")
    return token


def stamped_time(token: bytes, message: bytes) -> datetime:
    """The time, in UTC, that a token claims for `message`. Anyone can write such a claim: see `verify_stamp`.

    Raises:
        IntegrityError: The token is malformed, or is for another message.
    """
    with _as_integrity_error("Use the token as the authority sent it, with the bytes that were stamped."):
        return _read_claim(token, message).time


def verify_stamp(token: bytes, message: bytes, root_certificates: bytes) -> datetime:
    """The time, in UTC, at which an authority under one of the root certificates (in PEM) stamped `message`.

    The certificates must have been valid at that time. Revocation is not checked.

    Raises:
        UsageError: The root certificates cannot be read.
        IntegrityError: The token is malformed, is for another message, or was not signed under these roots.
    """
    from rfc3161_client import VerifierBuilder, decode_timestamp_response

    # Roots only: the library trusts whatever it is handed, even as "intermediates". OpenSSL finds those in the token.
    verifier = VerifierBuilder(roots=_read_roots(root_certificates)).build()
    claimed_time = stamped_time(token, message)
    remedy = "Check that the root certificate is the one that this authority publishes."
    with _as_integrity_error(remedy), _as_bad_token("does not verify against the root certificate"):
        response = decode_timestamp_response(_in_strict_form(token))
        verifier.verify_message(response, message)
        # One library read the time that is returned, and the other the time that was verified.
        verified_time = response.tst_info.gen_time
        if verified_time.replace(microsecond=0) != claimed_time.replace(microsecond=0):
            raise _BadTokenError("has a time that can be read in two ways")
    return claimed_time


@contextmanager
def _as_integrity_error(remedy: str) -> Iterator[None]:
    """Turn a `_BadTokenError` into the error that callers see."""
    try:
        yield
    except _BadTokenError as fault:
        raise IntegrityError(f"The timestamp {fault}.", remedy) from None


@contextmanager
def _as_bad_token(fault: str) -> Iterator[None]:
    """Turn any error into a `_BadTokenError` that gives `fault` and the library's reason.

    The ASN.1 and X.509 libraries parse lazily, and raise many unrelated types on malformed bytes.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # cryptography warns of odd certificates that go unused.
            yield
    except _BadTokenError:
        raise
    except Exception as error:
        reason = str(error)
        openssl_reason = re.search(r"Verify error: ?([\w -]+)", reason) or re.search(r'reason: "([^"]+)"', reason)
        if openssl_reason:
            reason = openssl_reason[1]
        raise _BadTokenError(f"{fault} ({_printable(reason)})") from None


def _printable(text: str) -> str:
    """The start of an untrusted text, in printable ASCII, so that it is safe to show in a terminal."""
    first_line = text.partition("\n")[0]
    return re.sub(r"[^ -~]", "?", first_line[:_LONGEST_QUOTE]).rstrip(".")


def _read_claim(token: bytes, message: bytes) -> _Claim:
    """Parse a token, and check that it is a stamp of `message`. The signature is not checked."""
    from asn1crypto import tsp

    if len(token) > MAX_TOKEN_BYTES:
        raise _BadTokenError(f"is over {MAX_TOKEN_BYTES >> 10} KiB")
    with _as_bad_token("is not an RFC 3161 response"):
        _check_granted(token)
        signed_data = tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]
        content = signed_data["encap_content_info"]
        if content["content_type"].native != "tst_info":
            raise _BadTokenError("holds something other than a time")
        stamp = content["content"].parsed
        _check_imprint(stamp["message_imprint"].native, message)
        claimed_time = stamp["gen_time"].native
        if not isinstance(claimed_time, datetime) or claimed_time.tzinfo is None:
            raise _BadTokenError("has no time in UTC")
        return _Claim(claimed_time.astimezone(UTC), stamp["nonce"].native)


def _check_granted(token: bytes) -> None:
    """Refuse a response in which the authority declines, giving its reasons."""
    from asn1crypto import core, tsp

    # The status is read alone, because asn1crypto's TimeStampResp demands the signed part that a refusal lacks.
    response = core.Sequence.load(token, strict=True)
    status = tsp.PKIStatusInfo.load(response.contents).native
    if status["status"] not in ("granted", "granted_with_mods"):
        reasons = [str(status["status"])]
        reasons += status["status_string"] or ()
        reasons += sorted(status["fail_info"] or ())
        raise _BadTokenError(f"is a refusal ({_printable('; '.join(reasons))})")


def _check_imprint(imprint: Any, message: bytes) -> None:
    """Check that the hash which the authority stamped is a strong one, and is that of `message`."""
    algorithm = imprint["hash_algorithm"]["algorithm"]
    if algorithm not in _ACCEPTED_HASHES:
        raise _BadTokenError(f"uses the hash {_printable(algorithm)}, not one of {', '.join(_ACCEPTED_HASHES)}")
    if imprint["hashed_message"] != hashlib.new(algorithm, message).digest():
        raise _BadTokenError("covers a different message")


def _in_strict_form(token: bytes) -> bytes:
    """The token in the one form that `rfc3161-client` parses. Only parts that no signature covers are rewritten.

    It wants the embedded certificates sorted by their bytes, and authorities send them in the order of the chain.
    """
    from asn1crypto import cms, tsp

    response = tsp.TimeStampResp.load(token)
    signed_data = response["time_stamp_token"]["content"]
    for signer in signed_data["signer_infos"]:
        _check_signed_as_timestamp(signer)
    certificates = {choice.dump() for choice in signed_data["certificates"] if choice.name == "certificate"}
    signed_data["certificates"] = cms.CertificateSet(contents=b"".join(sorted(certificates)))
    response["status"] = {"status": "granted"}
    return bytes(response.dump())


def _check_signed_as_timestamp(signer: Any) -> None:
    """Check the content type that the signature covers. The other one, beside the content, could be relabelled."""
    attributes = signer["signed_attrs"]
    content_types = [each["values"].native for each in attributes if each["type"].native == "content_type"]
    if content_types != [["tst_info"]]:
        raise _BadTokenError("was not signed as a timestamp")


def _read_roots(pem: bytes) -> list["Certificate"]:
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificates(pem)
    except (ValueError, x509.InvalidVersion):
        remedy = "Give a file that has -----BEGIN CERTIFICATE-----; `openssl x509 -inform der` converts a binary one."
        raise UsageError("The root certificate cannot be read as PEM.", remedy) from None


def _check_url(url: str) -> None:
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
                    answer += f", a redirect to {_printable(reply.headers['Location'])}"
                raise _unavailable(url, answer)
            return _read_body(reply, deadline)
    except (OSError, HTTPException, UnicodeError) as error:
        reason = getattr(error, "reason", error)
        raise _unavailable(url, f"did not answer ({_printable(str(reason))})") from error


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
