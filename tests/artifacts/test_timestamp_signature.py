"""Tokens as real authorities write them. `stamp`, the audit and `openssl ts -verify` must agree on each."""

import hashlib
import itertools
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from asn1crypto import core, tsp
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from prereg.artifacts.timestamp import request_stamp, stamped_time, verify_stamp
from prereg.protocol.errors import IntegrityError, UnavailableError
from prereg.runner import Study, audit, export

from support import cli, make_study, saved, small_protocol, walks
from support.forgery import claim
from support.local_tsa import TIME_STAMPING, Identity, needs_openssl, serving
from support.token_dialects import SEQUENCE, Dialect, der, encoded

pytestmark = needs_openssl
MESSAGE = b"the lock and the ledger's head"
UNSORTED = Dialect(attribute_order=(0, 3, 1, 2), algorithm="rsassa_pkcs1v15", ess=(1,))
ROOT = Identity("Root")
INTERMEDIATE = Identity("Intermediate", ROOT)
SIGNER = Identity("Signer", INTERMEDIATE, TIME_STAMPING, key=rsa.generate_private_key(65537, 2048))


class Exchange:
    """One request to a loopback authority. `token` is its reply, and `refusal` why `stamp` refused that, or None."""

    def __init__(self, dialect, signer=SIGNER, embedded=None, edit=lambda token: token):
        if embedded is None:
            embedded = (signer, INTERMEDIATE)

        def answer(query):
            self.token = edit(dialect.reply(query, signer, embedded))
            return 200, {}, self.token

        self.refusal = None
        with serving(answer) as url:
            try:
                assert request_stamp(url, MESSAGE) == self.token
            except UnavailableError as error:
                self.refusal = error.message

    def passes_audit(self, roots=ROOT.pem):
        try:
            return verify_stamp(self.token, MESSAGE, roots) == stamped_time(self.token, MESSAGE)
        except IntegrityError:
            return False

    def passes_openssl(self, folder, *options):
        (folder / "token.tsr").write_bytes(self.token)
        (folder / "root.pem").write_bytes(ROOT.pem)
        digest = hashlib.sha256(MESSAGE).hexdigest()
        command = ["openssl", "ts", "-verify", "-in", "token.tsr", "-digest", digest, "-CAfile", "root.pem", *options]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    def assert_accepted(self, folder, *options):
        assert self.passes_openssl(folder, *options)
        assert self.refusal is None
        assert self.passes_audit()
        assert not self.passes_audit(Identity("Root").pem)

    def assert_refused(self, folder, words):
        assert not self.passes_openssl(folder)
        assert words in self.refusal
        assert not self.passes_audit()


def test_signed_attributes_may_come_in_any_order(tmp_path):
    for order in itertools.permutations(range(4)):
        Exchange(Dialect(attribute_order=order)).assert_accepted(tmp_path)


def test_unsorted_attributes_are_kept_when_a_length_looks_indefinite(tmp_path):
    def signer_length(exchange):
        return len(tsp.TimeStampResp.load(exchange.token)["time_stamp_token"]["content"]["signer_infos"][0].contents)

    dialect = Dialect(attribute_order=(4, 3, 2, 1, 0), padding=300)
    shortfall = (0x80 - signer_length(Exchange(dialect))) % 256
    exchange = Exchange(replace(dialect, padding=300 + shortfall))
    assert signer_length(exchange) % 256 == 0x80
    exchange.assert_accepted(tmp_path)


@pytest.mark.parametrize(
    "dialect",
    [
        UNSORTED,
        Dialect(ess=(1, 2)),
        Dialect(algorithm="sha1_rsa", digest="sha1"),
        Dialect(algorithm="rsassa_pkcs1v15", digest="sha384"),
        Dialect(algorithm="sha512_rsa", digest="sha512"),
        Dialect(status="granted_with_mods"),
        replace(UNSORTED, streamed=True),
    ],
)
def test_other_honest_forms_are_accepted(tmp_path, dialect):
    Exchange(dialect).assert_accepted(tmp_path)


@pytest.mark.parametrize(
    ("fraction", "microseconds"), [(".5", 500_000), (".120", 120_000), (".000", 0), (".123456789", 123_457)]
)
def test_a_time_may_have_a_fraction_of_a_second(tmp_path, fraction, microseconds):
    exchange = Exchange(Dialect(fraction=fraction))
    exchange.assert_accepted(tmp_path)
    assert stamped_time(exchange.token, MESSAGE).microsecond == microseconds


@pytest.mark.parametrize(
    ("curve", "digest"), [(ec.SECP256R1, "sha256"), (ec.SECP384R1, "sha384"), (ec.BrainpoolP256R1, "sha512")]
)
def test_a_signature_may_be_ecdsa(tmp_path, curve, digest):
    signer = Identity("Signer", INTERMEDIATE, TIME_STAMPING, key=ec.generate_private_key(curve()))
    Exchange(replace(UNSORTED, algorithm=f"{digest}_ecdsa", digest=digest), signer).assert_accepted(tmp_path)


def test_certificates_may_be_unsorted_repeated_or_unrelated(tmp_path):
    namesake = Identity("Intermediate", ROOT)
    for embedded in itertools.permutations([SIGNER, INTERMEDIATE, namesake]):
        Exchange(UNSORTED, embedded=(*embedded, ROOT, SIGNER)).assert_accepted(tmp_path)


def test_a_token_may_hold_only_its_signers_certificate(tmp_path):
    signer = Identity("Signer", ROOT, TIME_STAMPING, key=SIGNER.key)
    Exchange(UNSORTED, signer, embedded=[signer]).assert_accepted(tmp_path)
    # The auditor can supply the intermediate.
    exchange = Exchange(UNSORTED, embedded=[SIGNER])
    assert exchange.refusal is None
    assert exchange.passes_audit(ROOT.pem + INTERMEDIATE.pem)


def test_an_attribute_certificate_is_passed_over():
    attribute_certificate = encoded(0xA1, encoded(SEQUENCE, core.Integer(1).dump()))
    exchange = Exchange(replace(UNSORTED, other_certificates=(attribute_certificate,)))
    assert exchange.refusal is None
    assert exchange.passes_audit()


def test_a_certificate_is_judged_at_the_time_of_the_stamp(tmp_path):
    retired = Identity("Retired", INTERMEDIATE, TIME_STAMPING, days=(-400, -300), key=SIGNER.key)
    exchange = Exchange(replace(UNSORTED, ahead=timedelta(days=-365)), retired)
    exchange.assert_accepted(tmp_path, "-attime", f"{stamped_time(exchange.token, MESSAGE).timestamp():.0f}")
    Exchange(UNSORTED, retired).assert_refused(tmp_path, "expired")


@pytest.mark.parametrize(
    ("dialect", "words"),
    [
        (Dialect(attribute_order=(0, 3, 1, 2), signed_order=(0, 1, 2, 3)), "signature"),
        (Dialect(signed_order=(0, 3, 1, 2)), "signature"),
        (Dialect(signed_order=(0, 1, 3)), "signature"),
        (Dialect(algorithm="rsassa_pss"), "RSA-PSS"),
        (Dialect(by_key_identifier=True), "key identifier"),
    ],
)
def test_what_openssl_refuses_is_refused(tmp_path, dialect, words):
    Exchange(dialect).assert_refused(tmp_path, words)


@pytest.mark.parametrize("embedded", [[SIGNER], [SIGNER, INTERMEDIATE], [SIGNER, INTERMEDIATE, ROOT]])
def test_a_token_that_was_altered_on_its_way_is_refused(tmp_path, embedded):
    def earlier_year(token):
        year = datetime.now(UTC).year
        return token.replace(b"\x18\x0f%d" % year, b"\x18\x0f%d" % (year - 1), 1)

    def last_bit_flipped(token):
        return token[:-1] + bytes([token[-1] ^ 1])

    Exchange(UNSORTED, embedded=embedded, edit=earlier_year).assert_refused(tmp_path, "digest failure")
    Exchange(UNSORTED, embedded=embedded, edit=last_bit_flipped).assert_refused(tmp_path, "signature")


def test_a_signers_certificate_that_is_missing_damaged_or_unfit_is_refused(tmp_path):
    def damaged(token):
        return token.replace(der(SIGNER), der(SIGNER).replace(b"Signer", b"Singer"))

    Exchange(UNSORTED, embedded=[INTERMEDIATE]).assert_refused(tmp_path, "lacks its signer's certificate")
    Exchange(UNSORTED, edit=damaged).assert_refused(tmp_path, "certificate signature failure")
    usage = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING])
    Exchange(UNSORTED, Identity("Unfit", INTERMEDIATE, usage, key=SIGNER.key)).assert_refused(tmp_path, "purpose")


def test_a_time_that_would_make_the_ledger_look_backdated_is_refused():
    assert Exchange(Dialect(ahead=timedelta(hours=23))).refusal is None
    assert "backdated" in Exchange(Dialect(ahead=timedelta(hours=25))).refusal


def test_a_bad_reply_stores_nothing_and_an_unsorted_token_reaches_an_audited_export(tmp_path):
    def authority(dialect):
        return serving(lambda query: (200, {}, dialect.reply(query, SIGNER, (SIGNER, INTERMEDIATE))))

    study = make_study(tmp_path / "study", small_protocol(switches=[]))
    ledger = (study.folder / "ledger.jsonl").read_bytes()
    with authority(replace(UNSORTED, signed_order=(0, 1, 2, 3))) as url:
        assert "would fail an audit" in cli("stamp", "--tsa", url, cwd=study.folder, expect=5).stderr
    assert (study.folder / "ledger.jsonl").read_bytes() == ledger

    with authority(UNSORTED) as url:
        study.stamp(url)
    results = study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    assert results.evidence == "registered"
    (tmp_path / "root.pem").write_bytes(ROOT.pem)
    exported = export(tmp_path / "study.zip", study=study.folder, for_auditor=True)
    audited = audit(exported.path, tsa_root=tmp_path / "root.pem")
    assert audited.consistent
    assert claim(audited, "timestamp").status == "verified"


def test_entries_under_a_clock_a_year_ahead_do_not_fail_a_stamp(tmp_path):
    study = make_study(tmp_path / "study", small_protocol(switches=[]))
    early = Study(study.folder, clock=lambda: datetime.now(UTC) + timedelta(days=365))
    with serving(lambda query: (200, {}, UNSORTED.reply(query, SIGNER, (SIGNER, INTERMEDIATE)))) as url:
        early.stamp(url)
        study.stamp(url)
    results = study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    (tmp_path / "root.pem").write_bytes(ROOT.pem)
    assert claim(audit(results.path, tsa_root=tmp_path / "root.pem"), "timestamp").status == "verified"
