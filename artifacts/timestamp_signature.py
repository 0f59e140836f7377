"""Checks the signature and the certificates of an RFC 3161 token, with the OpenSSL inside `rfc3161-client`.

That library's own parser takes only strict DER, in which a set is sorted. Authorities send unsorted sets, and their
signature covers the attributes in the order sent. So the token is read by `asn1crypto`, and handed to OpenSSL directly.
"""

from collections.abc import Sequence
from typing import Any

from asn1crypto import cms, core, parser, x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from rfc3161_client._rust import verify as openssl

from prereg.artifacts.timestamp_token import BadTokenError, Claim


def check_signature(claim: Claim, roots: Sequence[bytes]) -> None:
    """Check that the claim was signed under one of these roots (in DER), by a key that was then fit to stamp times.

    Raises `BadTokenError`, or any error of the libraries.
    """
    _verify(claim, _embedded_certificates(claim), roots)


def check_signature_without_roots(claim: Claim) -> None:
    """Make the checks of `check_signature` on the signature, the signer's certificate and its issuer's, if embedded.

    OpenSSL checks nothing without a root, and most tokens hold none. So a stand-in root, made here and then forgotten,
    certifies the higher of the two certificates. This shows that the token is sound, and nothing about who made it.
    """
    certificates = _embedded_certificates(claim)
    signer = _signers_certificate(claim, certificates)
    key = ec.generate_private_key(ec.SECP256R1())
    issuers = [each for each in certificates if _names_as_issuer(signer, each)]
    if issuers:
        highest = issuers[0]
        chain = [signer, _certified_by(key, highest)]
    else:
        highest = signer
        chain = [_certified_by(key, highest)]
    if highest.self_issued:
        _verify(claim, certificates, [_as_sent(highest)])
    else:
        _verify(claim, chain, [_as_sent(_stand_in_root(key, highest))])


def _verify(claim: Claim, certificates: Sequence[x509.Certificate], roots: Sequence[bytes]) -> None:
    """Have OpenSSL check the signature over the claim's statement, and the chain of certificates at the claim's time.

    It is given the very bytes that the time was read from, so the two libraries cannot read different times.
    """
    signer = _only_signer(claim)
    content = _sequence(cms.ContentType("tst_info").dump(), _tagged(core.OctetString(claim.statement).dump()))
    signed_data = _sequence(
        cms.CMSVersion("v3").dump(),
        _set(_as_sent(signer["digest_algorithm"])),
        content,
        _tagged(*map(_as_sent, certificates)),
        _set(_as_sent(signer)),
    )
    envelope = _sequence(cms.ContentType("signed_data").dump(), _tagged(signed_data))
    openssl.pkcs7_verify(envelope, claim.time, list(roots))


def _only_signer(claim: Claim) -> cms.SignerInfo:
    """The token's signature, which must be its only one, and of a form that `openssl ts -verify` reads."""
    signers = claim.signed_data["signer_infos"]
    if len(signers) != 1:
        raise BadTokenError(f"has {len(signers)} signatures, not one")
    signer = signers[0]
    # Taking every attribute's values checks their tags, which OpenSSL would mend in silence.
    attributes = [(each["type"].native, each["values"]) for each in signer["signed_attrs"]]
    # The signature covers this content type. The other one, beside the content, could be relabelled.
    content_types = [values.native for name, values in attributes if name == "content_type"]
    if content_types != [["tst_info"]]:
        raise BadTokenError("was not signed as a timestamp")
    if signer["sid"].name != "issuer_and_serial_number":
        raise BadTokenError("names its signer by a key identifier, which OpenSSL cannot check in a timestamp")
    if signer["signature_algorithm"]["algorithm"].native == "rsassa_pss":
        raise BadTokenError("is signed with RSA-PSS, which OpenSSL cannot check in a timestamp")
    return signer


def _embedded_certificates(claim: Claim) -> list[x509.Certificate]:
    """The token's X.509 certificates. Some authorities add attribute certificates, which play no part."""
    return [choice.chosen for choice in claim.signed_data["certificates"] if choice.name == "certificate"]


def _signers_certificate(claim: Claim, certificates: Sequence[x509.Certificate]) -> x509.Certificate:
    named = _only_signer(claim)["sid"].chosen
    for certificate in certificates:
        if certificate.serial_number == named["serial_number"].native and certificate.issuer == named["issuer"]:
            return certificate
    raise BadTokenError("lacks its signer's certificate")


def _names_as_issuer(certificate: x509.Certificate, candidate: x509.Certificate) -> bool:
    same_key = certificate.authority_key_identifier in (None, candidate.key_identifier)
    return bool(certificate.issuer == candidate.subject and same_key)


def _certified_by(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> x509.Certificate:
    """A copy of a certificate, signed by `key` in place of its issuer's."""
    body = certificate["tbs_certificate"].copy()
    body["extensions"] = [each for each in body["extensions"] if each["extn_id"].native != "authority_key_identifier"]
    return _signed(body, key)


def _stand_in_root(key: ec.EllipticCurvePrivateKey, below: x509.Certificate) -> x509.Certificate:
    """A root certificate for `key`, in the name of the issuer of `below`, and valid for as long as that is."""
    public_key = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    body = {
        "version": "v3",
        "serial_number": 1,
        "issuer": below.issuer,
        "subject": below.issuer,
        "validity": below["tbs_certificate"]["validity"],
        "subject_public_key_info": x509.PublicKeyInfo.load(public_key),
        "extensions": [{"extn_id": "basic_constraints", "critical": True, "extn_value": {"ca": True}}],
    }
    return _signed(x509.TbsCertificate(body), key)


def _signed(body: x509.TbsCertificate, key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    body["signature"] = {"algorithm": "sha256_ecdsa"}
    signed_bytes = _as_sent(body)
    signature = core.OctetBitString(key.sign(signed_bytes, ec.ECDSA(hashes.SHA256())))
    return x509.Certificate.load(_sequence(signed_bytes, _as_sent(body["signature"]), signature.dump()))


def _as_sent(sequence: Any) -> bytes:
    """A parsed sequence's own bytes. `dump` encodes it afresh, and so sorts its sets, if its length ends in 0x80."""
    return _sequence(sequence.contents)


def _sequence(*parts: bytes) -> bytes:
    return bytes(parser.emit(class_=0, method=1, tag=core.Sequence.tag, contents=b"".join(parts)))


def _set(*parts: bytes) -> bytes:
    return bytes(parser.emit(class_=0, method=1, tag=core.Set.tag, contents=b"".join(parts)))


def _tagged(*parts: bytes) -> bytes:
    """The parts under the context-specific tag [0]."""
    return bytes(parser.emit(class_=2, method=1, tag=0, contents=b"".join(parts)))
