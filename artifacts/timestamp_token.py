"""Reads an RFC 3161 token as authorities really send it, which is not always in strict DER. No signature is checked."""

import hashlib
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

MAX_TOKEN_BYTES = 256 << 10

_ACCEPTED_HASHES = ("sha256", "sha384", "sha512")
_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Claim:
    """What a token says about a message, before its signature is checked."""

    time: datetime
    nonce: int | None
    """The random number of the request that the token answers."""
    statement: bytes
    """The bytes (a TSTInfo) that the time and the nonce were read from, which the signature must cover."""
    signed_data: Any
    """The `asn1crypto.cms.SignedData` around the statement, with the signature and the certificates."""


class BadTokenError(Exception):
    """Its text completes a sentence that begins "The timestamp"."""


def read_claim(token: bytes, message: bytes) -> Claim:
    """Parse a token, and check that it is a stamp of `message`."""
    from asn1crypto import tsp

    if len(token) > MAX_TOKEN_BYTES:
        raise BadTokenError(f"is over {MAX_TOKEN_BYTES >> 10} KiB")
    with as_bad_token("is not an RFC 3161 response"):
        _check_granted(token)
        signed_data = tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]
        content = signed_data["encap_content_info"]
        if content["content_type"].native != "tst_info":
            raise BadTokenError("holds something other than a time")
        statement = bytes(content["content"])
        stamp = tsp.TSTInfo.load(statement, strict=True)
        _check_imprint(stamp["message_imprint"].native, message)
        claimed_time = stamp["gen_time"].native
        if not isinstance(claimed_time, datetime) or claimed_time.tzinfo is None:
            raise BadTokenError("has no time in UTC")
        return Claim(claimed_time.astimezone(UTC), stamp["nonce"].native, statement, signed_data)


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
        raise BadTokenError(f"is a refusal ({printable('; '.join(reasons))})")


def _check_imprint(imprint: Any, message: bytes) -> None:
    """Check that the hash which the authority stamped is a strong one, and is that of `message`."""
    algorithm = imprint["hash_algorithm"]["algorithm"]
    if algorithm not in _ACCEPTED_HASHES:
        raise BadTokenError(f"uses the hash {printable(algorithm)}, not one of {', '.join(_ACCEPTED_HASHES)}")
    if imprint["hashed_message"] != hashlib.new(algorithm, message).digest():
        raise BadTokenError("covers a different message")


@contextmanager
def as_bad_token(fault: str) -> Iterator[None]:
    """Turn any error into a `BadTokenError` that gives `fault` and the library's reason.

    The ASN.1 and X.509 libraries parse lazily, and raise many unrelated types on malformed bytes.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # cryptography warns of odd certificates that go unused.
            yield
    except BadTokenError:
        raise
    except Exception as error:
        text = str(error)
        # OpenSSL lists its reasons from the deepest up, so that "invalid padding" comes before "signature failure".
        reasons = re.findall(r"Verify error: ?([\w -]+)", text) or re.findall(r'reason: "([^"]+)"', text) or [text]
        reason = ", ".join(dict.fromkeys(reasons))
        raise BadTokenError(f"{fault} ({printable(reason)})") from None


def printable(text: str) -> str:
    """The start of an untrusted text, in printable ASCII, so that it is safe to show in a terminal."""
    first_line = text.partition("\n")[0]
    return re.sub(r"[^ -~]", "?", first_line[:_LONGEST_QUOTE]).rstrip(".")
