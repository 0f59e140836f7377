"""RFC 3161 tokens in the forms that real authorities send and `openssl ts -reply` does not, encoded byte by byte."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from asn1crypto import algos, cms, core, parser, pem, tsp, x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding

SEQUENCE = 0x30
SET = 0x31
TAG_0 = 0xA0


def encoded(tag, *parts, indefinite=False):
    """A constructed value with these parts in this order, sorted or not."""
    contents = b"".join(parts)
    if indefinite:
        return bytes([tag, 0x80]) + contents + b"\0\0"
    return parser.emit(tag >> 6, 1, tag & 0x1F, contents)


def der(identity):
    return pem.unarmor(identity.pem)[2]


@dataclass(frozen=True)
class Dialect:
    """How an authority writes its tokens.

    Attributes:
        attribute_order: The signed attributes as they are sent, by their places in DER's order.
        signed_order: The order in which they are signed, if it is another.
        algorithm: The name of the signature algorithm, as `asn1crypto` has it.
        digest: The signer's hash.
        ess: The versions of the attribute that names the signer's certificate: 1 is by SHA-1, and 2 by SHA-256.
        fraction: What follows the seconds in the time.
        ahead: How far the authority's clock is ahead.
        padding: The length of a signed attribute of no meaning.
        streamed: Whether outer lengths are indefinite and the statement is cut into pieces, as BER allows.
        by_key_identifier: Whether the signer is named by its key, and not by its issuer and serial number.
        other_certificates: Encoded entries that go first in the set of certificates.
        status: The status of the response.
    """

    attribute_order: tuple[int, ...] | None = None
    signed_order: tuple[int, ...] | None = None
    algorithm: str = "sha256_rsa"
    digest: str = "sha256"
    ess: tuple[int, ...] = (2,)
    fraction: str = ""
    ahead: timedelta = timedelta(0)
    padding: int = 0
    streamed: bool = False
    by_key_identifier: bool = False
    other_certificates: tuple[bytes, ...] = ()
    status: str = "granted"

    def reply(self, query, signer, embedded):
        """The token for the bytes of a request, signed by the `Identity` `signer`, with these identities embedded."""
        statement = self._statement(tsp.TimeStampReq.load(query))
        octets = core.OctetString(statement).dump()
        if self.streamed:
            pieces = (core.OctetString(piece).dump() for piece in (statement[:20], statement[20:]))
            octets = self._outer(0x24, *pieces)
        signed_data = self._outer(
            SEQUENCE,
            cms.CMSVersion("v3").dump(),
            encoded(SET, algos.DigestAlgorithm({"algorithm": self.digest}).dump()),
            self._outer(SEQUENCE, cms.ContentType("tst_info").dump(), self._outer(TAG_0, octets)),
            self._outer(TAG_0, *self.other_certificates, *map(der, embedded)),
            encoded(SET, self._signer_info(statement, signer)),
        )
        envelope = self._outer(SEQUENCE, cms.ContentType("signed_data").dump(), self._outer(TAG_0, signed_data))
        return self._outer(SEQUENCE, tsp.PKIStatusInfo({"status": self.status}).dump(), envelope)

    def _outer(self, tag, *parts):
        return encoded(tag, *parts, indefinite=self.streamed)

    def _statement(self, request):
        time = f"{datetime.now(UTC) + self.ahead:%Y%m%d%H%M%S}{self.fraction}Z"
        return encoded(
            SEQUENCE,
            core.Integer(1).dump(),
            core.ObjectIdentifier("1.2.3").dump(),
            request["message_imprint"].dump(),
            core.Integer(7).dump(),
            parser.emit(0, 0, core.GeneralizedTime.tag, time.encode()),
            request["nonce"].dump(),
        )

    def _signer_info(self, statement, signer):
        attributes = self._attributes(statement, der(signer))
        sent_order = self.attribute_order or range(len(attributes))
        signed = encoded(SET, *(attributes[place] for place in self.signed_order or sent_order))
        certificate = x509.Certificate.load(der(signer))
        name = {"issuer_and_serial_number": {"issuer": certificate.issuer, "serial_number": certificate.serial_number}}
        if self.by_key_identifier:
            name = {"subject_key_identifier": certificate.key_identifier}
        algorithm = {"algorithm": self.algorithm}
        if self.algorithm == "rsassa_pss":
            digest = {"algorithm": self.digest}
            mask = {"algorithm": "mgf1", "parameters": digest}
            algorithm["parameters"] = {"hash_algorithm": digest, "mask_gen_algorithm": mask, "salt_length": 32}
        return encoded(
            SEQUENCE,
            cms.CMSVersion("v3" if self.by_key_identifier else "v1").dump(),
            cms.SignerIdentifier(name).dump(),
            algos.DigestAlgorithm({"algorithm": self.digest}).dump(),
            encoded(TAG_0, *(attributes[place] for place in sent_order)),
            algos.SignedDigestAlgorithm(algorithm).dump(),
            core.OctetString(self._signature(signed, signer.key)).dump(),
        )

    def _attributes(self, statement, certificate):
        """The encoded attributes, in DER's order."""
        values = {
            "content_type": "tst_info",
            "message_digest": hashlib.new(self.digest, statement).digest(),
            "signing_time": cms.Time({"utc_time": datetime.now(UTC).replace(microsecond=0)}),
        }
        if 1 in self.ess:
            values["signing_certificate"] = {"certs": [{"cert_hash": hashlib.sha1(certificate).digest()}]}
        if 2 in self.ess:
            values["signing_certificate_v2"] = {"certs": [{"cert_hash": hashlib.sha256(certificate).digest()}]}
        if self.padding:
            values["1.2.3.4"] = core.OctetString(bytes(self.padding))
        return sorted(cms.CMSAttribute({"type": name, "values": [value]}).dump() for name, value in values.items())

    def _signature(self, signed, key):
        digest = getattr(hashes, self.digest.upper())()
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key.sign(signed, ec.ECDSA(digest))
        if self.algorithm == "rsassa_pss":
            return key.sign(signed, padding.PSS(padding.MGF1(digest), 32), digest)
        return key.sign(signed, padding.PKCS1v15(), digest)
