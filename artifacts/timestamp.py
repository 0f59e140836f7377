"""RFC 3161 timestamps. A token here is an authority's whole response, byte for byte, as `openssl ts -verify` reads it.

`asn1crypto` reads tokens as authorities really send them; `rfc3161-client` has OpenSSL check the signature and chain.
Both are imported on first use.
"""

import hashlib
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from prereg.protocol.errors import IntegrityError, UnavailableError, UsageError

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

TIMEOUT_SECONDS = 30.0
MAX_TOKEN_BYTES = 256 << 10

_DIGESTS = ("sha256", "sha384", "sha512")


@dataclass(frozen=True)
class _Stamp:
    """What a token says about a message that it covers. Nobody has yet vouched for it."""

    time: datetime
    nonce: int | None


class _BadTokenError(Exception):
    """Its text completes a sentence that begins "The timestamp"."""


def request_stamp(url: str, message: bytes) -> bytes:
    """Ask the authority at `url` to stamp `message`. Only its SHA-256 and a random nonce are sent."""
    from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

    _check_url(url)
    request = TimestampRequestBuilder(message, HashAlgorithm.SHA256, nonce=True, cert_req=True).build()
    token = _post(url, request.as_bytes())
    try:
        if _read(token, message).nonce != request.nonce:
            raise _BadTokenError("answers another request: its nonce differs")
    except _BadTokenError as fault:
        raise _unavailable(url, f"sent a reply that {fault}") from None
    return token


def stamped_time(token: bytes, message: bytes) -> datetime:
    """The time, in UTC, that a token claims for `message`. Anyone can write such a claim: see `verify_stamp`."""
    with _as_integrity_error("Use the token as the authority sent it, with the bytes that were stamped."):
        return _read(token, message).time


def verify_stamp(token: bytes, message: bytes, root_certificates: bytes) -> datetime:
    """The time, in UTC, at which an authority under one of the PEM roots stamped `message`.

    The certificates must have been valid at that time. Revocation is not checked.
    """
    from rfc3161_client import VerifierBuilder, decode_timestamp_response

    # Roots only: the library trusts whatever it is handed, even as "intermediates". OpenSSL finds those in the token.
    verifier = VerifierBuilder(roots=_read_roots(root_certificates)).build()
    stamped = stamped_time(token, message)
    remedy = "Check that the root certificate is the one that this authority publishes."
    with _as_integrity_error(remedy), _any_failure("does not verify against the root certificate"):
        response = decode_timestamp_response(_in_strict_form(token))
        verifier.verify_message(response, message)
        if response.tst_info.gen_time.replace(microsecond=0) != stamped.replace(microsecond=0):
            raise _BadTokenError("has a time that can be read in two ways")
    return stamped


@contextmanager
def _as_integrity_error(remedy: str) -> Iterator[None]:
    try:
        yield
    except _BadTokenError as fault:
        raise IntegrityError(f"The timestamp {fault}.", remedy) from None


@contextmanager
def _any_failure(fault: str) -> Iterator[None]:
    """The ASN.1 and X.509 libraries parse lazily, and raise many unrelated types on malformed bytes."""
    try:
        with warnings.catch_warnings(action="ignore"):  # cryptography warns of odd certificates that go unused
            yield
    except _BadTokenError:
        raise
    except Exception as error:
        text = str(error)
        openssl_reason = re.search(r"Verify error: ?([\w -]+)", text) or re.search(r'reason: "([^"]+)"', text)
        raise _BadTokenError(f"{fault} ({_plain(openssl_reason[1] if openssl_reason else text)})") from None


def _plain(text: str) -> str:
    """The start of a stranger's text, safe to show in a terminal."""
    return re.sub(r"[^ -~]", "?", text.partition("\n")[0][:200]).rstrip(".")


def _read(token: bytes, message: bytes) -> _Stamp:
    from asn1crypto import core, tsp

    if len(token) > MAX_TOKEN_BYTES:
        raise _BadTokenError(f"is over {MAX_TOKEN_BYTES >> 10} KiB")
    with _any_failure("is not an RFC 3161 response"):
        # Read alone, because asn1crypto's TimeStampResp demands the token that a refusal lacks.
        status = tsp.PKIStatusInfo.load(core.Sequence.load(token, strict=True).contents).native
        if status["status"] not in ("granted", "granted_with_mods"):
            reasons = [str(status["status"]), *(status["status_string"] or ()), *sorted(status["fail_info"] or ())]
            raise _BadTokenError(f"is a refusal ({_plain('; '.join(reasons))})")
        content = tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]["encap_content_info"]
        if content["content_type"].native != "tst_info":
            raise _BadTokenError("holds something other than a time")
        info = content["content"].parsed
        imprint = info["message_imprint"].native
        if (digest := imprint["hash_algorithm"]["algorithm"]) not in _DIGESTS:
            raise _BadTokenError(f"uses the hash {_plain(digest)}, not one of {', '.join(_DIGESTS)}")
        if imprint["hashed_message"] != hashlib.new(digest, message).digest():
            raise _BadTokenError("covers a different message")
        stamped = info["gen_time"].native
        if not isinstance(stamped, datetime) or stamped.tzinfo is None:
            raise _BadTokenError("has no time in UTC")
        return _Stamp(stamped.astimezone(UTC), info["nonce"].native)


def _in_strict_form(token: bytes) -> bytes:
    """Rewrites only parts that no signature covers, to the one form that `rfc3161-client` parses.

    It wants the embedded certificates sorted by their bytes, and authorities send them in the order of the chain.
    """
    from asn1crypto import cms, tsp

    response = tsp.TimeStampResp.load(token)
    signed = response["time_stamp_token"]["content"]
    for signer in signed["signer_infos"]:
        kinds = [each["values"].native for each in signer["signed_attrs"] if each["type"].native == "content_type"]
        if kinds != [["tst_info"]]:
            raise _BadTokenError("was not signed as a timestamp")
    embedded = sorted({choice.dump() for choice in signed["certificates"] if choice.name == "certificate"})
    signed["certificates"] = cms.CertificateSet(contents=b"".join(embedded))
    response["status"] = {"status": "granted"}
    return bytes(response.dump())


def _read_roots(pem: bytes) -> list["Certificate"]:
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificates(pem)
    except (ValueError, x509.InvalidVersion):
        remedy = "Give a file that has -----BEGIN CERTIFICATE-----; `openssl x509 -inform der` converts a binary one."
        raise UsageError("The root certificate cannot be read as PEM.", remedy) from None


def _check_url(url: str) -> None:
    remedy = "Give the authority's address as http://HOST/PATH or https://HOST/PATH."
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        usable = parts.scheme in ("http", "https") and host and parts.port != 0 and re.fullmatch(r"[!-~]+", url)
    except ValueError:
        usable = False
    if not usable:
        raise UsageError(f"{url!r} is not the URL of a timestamp authority.", remedy)
    if "@" in parts.netloc:
        raise UsageError("The authority's URL may not hold a user name or password.", remedy)


def _unavailable(url: str, what: str) -> UnavailableError:
    return UnavailableError(f"The timestamp authority at {url} {what}.", "Try again later, or use another authority.")


def _post(url: str, query: bytes) -> bytes:
    """The reply's body, cut just past `MAX_TOKEN_BYTES`."""
    from http.client import HTTPException
    from urllib import request

    opener = request.OpenerDirector()  # unlike `urlopen`, it follows no redirect and opens no other scheme
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler(), request.UnknownHandler()):
        opener.add_handler(handler)
    post = request.Request(url, query, {"Content-Type": "application/timestamp-query"})
    deadline, body = time.monotonic() + TIMEOUT_SECONDS, b""
    try:
        with opener.open(post, timeout=TIMEOUT_SECONDS) as reply:
            if reply.status != 200:
                moved = f", a redirect to {_plain(reply.headers['Location'])}" if "Location" in reply.headers else ""
                raise _unavailable(url, f"answered with HTTP {reply.status}{moved}")
            while piece := reply.read1(MAX_TOKEN_BYTES + 1 - len(body)):
                body += piece
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
    except (OSError, HTTPException, UnicodeError) as error:
        raise _unavailable(url, f"did not answer ({_plain(str(getattr(error, 'reason', error)))})") from error
    return body
