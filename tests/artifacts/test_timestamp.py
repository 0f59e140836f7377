"""Timestamps from `openssl ts` on loopback: honest ones in every shape, and each way to be wrong."""

import hashlib
import itertools
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest
from asn1crypto import cms, pem, tsp
from cryptography import x509

from prereg.artifacts import timestamp
from prereg.artifacts.timestamp import request_stamp, stamped_time, verify_stamp
from prereg.protocol.errors import IntegrityError, UnavailableError, UsageError

from support.local_tsa import TIME_STAMPING, Identity, LocalAuthority, needs_openssl, serving

pytestmark = needs_openssl
MESSAGE = b"the lock and the ledger's head"
LAST_YEAR = datetime.now(UTC).replace(microsecond=0) - timedelta(days=365)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    with LocalAuthority(tmp_path_factory.mktemp("authority")) as running:
        yield running


@pytest.fixture(scope="module")
def root(authority):
    return authority.root.read_bytes()


@pytest.fixture(scope="module")
def token(authority):
    return request_stamp(authority.url, MESSAGE)


def certificates(token):
    """The bytes of each certificate that a token embeds."""
    return [each.dump() for each in tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]["certificates"]]


def embedding(token, embedded):
    """The token with these certificates, in this order, in place of its own."""
    response = tsp.TimeStampResp.load(token)
    response["time_stamp_token"]["content"]["certificates"] = cms.CertificateSet(contents=b"".join(embedded))
    assert certificates(response.dump()) == list(embedded)
    return response.dump()


def signed_by(authority, signer, when=LAST_YEAR, digest="sha256", content_type="id-smime-ct-TSTInfo"):
    """A token that `openssl ts` would not issue, signed with `openssl cms`."""
    imprint = {"hash_algorithm": {"algorithm": digest}, "hashed_message": hashlib.new(digest, MESSAGE).digest()}
    info = {"version": 1, "policy": "1.2.3", "message_imprint": imprint, "serial_number": 1, "gen_time": when}
    (authority.folder / "info.der").write_bytes(tsp.TSTInfo(info).dump())
    (authority.folder / "other.pem").write_bytes(signer.pem + signer.key_pem)
    command = "cms -sign -binary -nodetach -cades -in info.der -signer other.pem -outform DER -econtent_type"
    signed = cms.ContentInfo.load(authority.openssl(*command.split(), content_type))
    return tsp.TimeStampResp({"status": {"status": "granted"}, "time_stamp_token": signed}).dump()


def test_openssl_accepts_the_token_and_shows_the_same_time(authority, token, root):
    (authority.folder / "token.tsr").write_bytes(token)
    digest = hashlib.sha256(MESSAGE).hexdigest()
    assert b"OK" in authority.openssl("ts", "-verify", "-in", "token.tsr", "-digest", digest, "-CAfile", "root.pem")
    when = verify_stamp(token, MESSAGE, root)
    assert when == stamped_time(token, MESSAGE) and when.tzinfo is UTC
    shown = authority.openssl("ts", "-reply", "-in", "token.tsr", "-text").decode()
    assert f"{when.day} {when:%H:%M:%S %Y} GMT" in shown


@pytest.mark.parametrize("intermediate", [False, True])
@pytest.mark.parametrize("use_rsa", [False, True])
def test_embedded_certificates_may_come_in_any_order(tmp_path, intermediate, use_rsa):
    with LocalAuthority(tmp_path, intermediate, use_rsa) as authority:
        token = request_stamp(authority.url, MESSAGE)
    chain = certificates(token)
    assert len(chain) == (3 if intermediate else 2)
    for order in [*itertools.permutations(chain), chain * 2]:
        found = verify_stamp(embedding(token, order), MESSAGE, authority.root.read_bytes())
        assert found == stamped_time(token, MESSAGE)


def test_the_auditor_may_supply_an_intermediate_that_the_token_lacks(tmp_path):
    with LocalAuthority(tmp_path, intermediate=True) as authority:
        token = request_stamp(authority.url, MESSAGE)
    token = embedding(token, [each for each in certificates(token) if b"Test time-stamping" in each])
    root = authority.root.read_bytes()
    with pytest.raises(IntegrityError, match="issuer"):
        verify_stamp(token, MESSAGE, root)
    assert verify_stamp(token, MESSAGE, root + authority.issuer.pem) == stamped_time(token, MESSAGE)


@pytest.mark.parametrize("name", ["Another root", "Test root"])
def test_the_embedded_root_is_never_trusted(token, root, name):
    other = Identity(name).pem
    with pytest.raises(IntegrityError, match="does not verify against the root"):
        verify_stamp(token, MESSAGE, other)
    assert verify_stamp(token, MESSAGE, b"# Several roots\n" + other + root) == stamped_time(token, MESSAGE)


def test_another_message_is_not_covered(token, root):
    with pytest.raises(IntegrityError, match="different message"):
        stamped_time(token, MESSAGE + b"!")
    with pytest.raises(IntegrityError, match="different message"):
        verify_stamp(token, MESSAGE + b"!", root)


def test_an_edited_time_or_imprint_breaks_the_signature(token, root):
    when = stamped_time(token, MESSAGE)
    backdated = token.replace(f"{when:%Y%m%d%H%M%S}Z".encode(), f"{LAST_YEAR:%Y%m%d%H%M%S}Z".encode())
    moved = token.replace(hashlib.sha256(MESSAGE).digest(), hashlib.sha256(b"other").digest())
    for forged, message, claimed in ((backdated, MESSAGE, LAST_YEAR), (moved, b"other", when)):
        assert stamped_time(forged, message) == claimed
        with pytest.raises(IntegrityError, match="digest failure"):
            verify_stamp(forged, message, root)


def test_no_corruption_changes_what_is_verified(token, root, capfd):
    signed = tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]
    signer = signed["signer_infos"][0]
    vital = [signed["encap_content_info"]["content"].contents, signer["signature"].contents]
    vital += [signer["signed_attrs"].contents, *(each for each in certificates(token) if b"time-stamping" in each)]
    for at in range(len(token)):
        with pytest.raises(IntegrityError):
            stamped_time(token[:at], MESSAGE)
        damaged = token[:at] + bytes([token[at] ^ (1 << at % 8)]) + token[at + 1 :]
        try:
            when = verify_stamp(damaged, MESSAGE, root)
        except IntegrityError:
            continue
        assert when == stamped_time(token, MESSAGE) and all(part in damaged for part in vital)
    assert capfd.readouterr() == ("", "")


def test_tokens_with_trailing_bytes_or_no_signer_are_refused(token, root):
    unsigned = tsp.TimeStampResp.load(token)
    unsigned["time_stamp_token"]["content"]["signer_infos"] = []
    for bad in (token + b"\0", unsigned.dump(), embedding(token, [])):
        with pytest.raises(IntegrityError):
            verify_stamp(bad, MESSAGE, root)


@pytest.mark.parametrize("digest", ["sha256", "sha384", "sha512"])
def test_a_certificate_that_has_since_expired_is_good(authority, root, digest):
    signer = Identity("Retired", authority.issuer, TIME_STAMPING, days=(-400, -300))
    when = LAST_YEAR + timedelta(milliseconds=750)
    assert verify_stamp(signed_by(authority, signer, when, digest), MESSAGE, root) == when


@pytest.mark.parametrize(
    ("certificate", "words"),
    [
        ({"usage": TIME_STAMPING, "days": (-500, -400)}, "expired"),
        ({"usage": TIME_STAMPING, "days": (-100, 100)}, "not yet valid"),
        ({"usage": TIME_STAMPING, "critical": False}, "purpose"),
        ({"usage": x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.EMAIL_PROTECTION])}, "purpose"),
        ({}, "purpose"),
    ],
)
def test_the_signer_must_have_been_fit_to_stamp_then(authority, root, certificate, words):
    token = signed_by(authority, Identity("Unfit", authority.issuer, **certificate))
    with pytest.raises(IntegrityError, match=words):
        verify_stamp(token, MESSAGE, root)


def test_only_a_ca_can_issue_the_signers_certificate(authority, root):
    holder = Identity("Not a CA", authority.issuer, TIME_STAMPING)
    token = signed_by(authority, Identity("Signer", holder, TIME_STAMPING))
    with pytest.raises(IntegrityError, match="does not verify"):
        verify_stamp(embedding(token, [*certificates(token), pem.unarmor(holder.pem)[2]]), MESSAGE, root)


def test_a_weak_hash_or_another_kind_of_signed_content_is_refused(authority, root):
    signer = Identity("Signer", authority.issuer, TIME_STAMPING)
    with pytest.raises(IntegrityError, match="sha1"):
        verify_stamp(signed_by(authority, signer, digest="sha1"), MESSAGE, root)
    other_kind = "1.2.840.113549.1.9.16.1.99"
    labels = (cms.ContentType(kind).dump() for kind in (other_kind, "tst_info"))
    relabelled = signed_by(authority, signer, content_type=other_kind).replace(*labels, 1)
    with pytest.raises(IntegrityError, match="not signed as a timestamp"):
        verify_stamp(relabelled, MESSAGE, root)


@pytest.mark.parametrize("text", [b"", b"\xff", b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"])
def test_an_unreadable_root_is_wrong_usage(token, text):
    with pytest.raises(UsageError, match="PEM"):
        verify_stamp(token, MESSAGE, text)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1",
        "file:token.tsr",
        "http://",
        "http://[::1",
        "http://127.0.0.1:port/",
        "http://127.0.0.1/a b",
        "http://127..0.1/",
        "http://name:word@127.0.0.1/",
    ],
)
def test_a_bad_url_is_wrong_usage_and_nothing_is_sent(url, monkeypatch):
    monkeypatch.setattr(timestamp, "_post", lambda *arguments: pytest.fail("a request was sent"))
    with pytest.raises(UsageError, match="URL"):
        request_stamp(url, MESSAGE)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((503, {}, b""), "HTTP 503"),
        ((200, {}, b"<html>Sign in</html>"), "not an RFC 3161 response"),
        ((200, {}, b""), "not an RFC 3161 response"),
        ((200, {"Content-Length": "9999999999"}, bytes(timestamp.MAX_TOKEN_BYTES + 1)), "over 256 KiB"),
    ],
)
def test_a_useless_answer_means_unavailable(answer, words):
    with serving(lambda query: answer) as url, pytest.raises(UnavailableError, match=words):
        request_stamp(url, MESSAGE)


def test_a_refusal_gives_the_authoritys_reason(authority):
    with serving(lambda query: (200, {}, authority.reply(b"nonsense"))) as url:
        with pytest.raises(UnavailableError, match=r"refusal \(rejection; Bad request format"):
            request_stamp(url, MESSAGE)
        with pytest.raises(IntegrityError, match="refusal"):
            stamped_time(authority.reply(b"nonsense"), MESSAGE)


@pytest.mark.parametrize(("message", "words"), [(MESSAGE, "nonce"), (b"other", "different message")])
def test_a_replayed_token_is_not_accepted(token, message, words):
    with serving(lambda query: (200, {}, token)) as url, pytest.raises(UnavailableError, match=words):
        request_stamp(url, message)


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(authority, status):
    with (
        serving(lambda query: (status, {"Location": authority.url}, b"")) as url,
        pytest.raises(UnavailableError, match=f"HTTP {status}, a redirect to {authority.url}"),
    ):
        request_stamp(url, MESSAGE)


def test_an_authority_that_is_silent_or_down_is_unavailable(monkeypatch):
    monkeypatch.setattr(timestamp, "TIMEOUT_SECONDS", 0.05)
    given_up = threading.Event()

    def answer_too_late(query):
        given_up.wait(60)
        return 200, {}, b""

    with serving(answer_too_late) as url:
        with pytest.raises(UnavailableError, match="timed out"):
            request_stamp(url, MESSAGE)
        given_up.set()
    with pytest.raises(UnavailableError, match="did not answer"):
        request_stamp(url, MESSAGE)


def test_the_crypto_libraries_load_only_when_used():
    heavy = "{'asn1crypto', 'cryptography', 'rfc3161_client'}"
    code = f"import sys, prereg.artifacts.timestamp; assert not {heavy} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
