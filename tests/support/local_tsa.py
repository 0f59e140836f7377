"""An RFC 3161 timestamp authority on loopback: `openssl ts` behind a small HTTP server, with fresh certificates."""

import hashlib
import shutil
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from asn1crypto import core, tsp
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl program")
TIME_STAMPING = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
_CONFIG = """\
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
certs = chain.pem
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256, sha384, sha512
ess_cert_id_alg = sha256
"""


@contextmanager
def serving(answer):
    """Yields the URL of a server whose `answer(body)` gives each POST's status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers["Content-Length"]))
            status, headers, body = answer(query)
            headers = {"Content-Length": str(len(body))} | headers
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
            thread.join()


class Identity:
    """A key and its certificate. `pem` and `key_pem` hold them as text.

    Args:
        name: The subject's common name.
        issuer: The `Identity` that signs the certificate. Without one, it signs itself.
        usage: The extended key usage. Without one, the certificate is a certificate authority's.
        critical: Whether `usage` is marked critical, as RFC 3161 requires.
        days: When the certificate starts and stops being valid, in days from today.
        key: The private key. Without one, an elliptic-curve key is made.
    """

    def __init__(self, name, issuer=None, usage=None, critical=True, days=(-3650, 3650), key=None):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        issuer = issuer or self
        today = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=issuer.name,
            subject_name=self.name,
            public_key=self.key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=today + timedelta(days=days[0]),
            not_valid_after=today + timedelta(days=days[1]),
        )
        builder = builder.add_extension(x509.BasicConstraints(ca=usage is None, path_length=None), critical=True)
        own_key_id = x509.SubjectKeyIdentifier.from_public_key(self.key.public_key())
        builder = builder.add_extension(own_key_id, critical=False)
        issuer_key_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.key.public_key())
        builder = builder.add_extension(issuer_key_id, critical=False)
        if usage:
            builder = builder.add_extension(usage, critical=critical)
        self.certificate = builder.sign(issuer.key, hashes.SHA256())
        self.pem = self.certificate.public_bytes(Encoding.PEM)
        self.key_pem = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


class LocalAuthority:
    """A timestamp authority that answers at `url` while it is open in a `with` statement.

    `root` is the path of its root certificate, which its tokens also embed. `issuer` certified its signing key.

    Args:
        folder: Where its keys, certificates and OpenSSL settings are written.
        intermediate: Whether an intermediate certificate stands between the root and the signing key.
        use_rsa: Whether the signing key is RSA, and not elliptic-curve.
        clock: Gives the time of each stamp, in any year from 1990. Without one, it is this machine's time.
        days: When its certificates are valid, as for `Identity`. Without it, at any time that it may stamp.
    """

    def __init__(self, folder, intermediate=False, use_rsa=False, clock=None, days=None):
        self.clock = clock
        self.is_down = False
        """While this is true, every request gets HTTP 503."""
        self.requests = 0
        if days is None:
            days = ((date(1990, 1, 1) - date.today()).days, 7300) if clock else (-3650, 3650)
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.root = self.folder / "root.pem"
        chain = [Identity("Test root", days=days)]
        if intermediate:
            chain.append(Identity("Test intermediate", issuer=chain[0], days=days))
        self.issuer = chain[-1]
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048) if use_rsa else None
        signer = Identity("Test time-stamping", self.issuer, TIME_STAMPING, days=days, key=key)
        self._key = signer.key
        files = {
            "root.pem": chain[0].pem,
            "chain.pem": b"".join(identity.pem for identity in chain),
            "signer.pem": signer.pem,
            "signer.key": signer.key_pem,
            "serial": b"01\n",
            "tsa.cnf": _CONFIG.encode(),
        }
        for name, content in files.items():
            (self.folder / name).write_bytes(content)

    def __enter__(self):
        self._stack = ExitStack()
        self.url = self._stack.enter_context(serving(self._answer))
        return self

    def __exit__(self, *error):
        self._stack.close()

    def reply(self, query):
        """The token, or the refusal, for the bytes of a timestamp request."""
        (self.folder / "query.tsq").write_bytes(query)
        token = self.openssl("ts", "-reply", "-config", "tsa.cnf", "-queryfile", "query.tsq")
        return self._dated(token, self.clock()) if self.clock else token

    def _answer(self, query):
        self.requests += 1
        if self.is_down:
            return 503, {}, b""
        return 200, {"Content-Type": "application/timestamp-reply"}, self.reply(query)

    def _dated(self, token, time):
        """The token with another time, signed again by the elliptic-curve key. `openssl ts` has no clock to set."""
        response = tsp.TimeStampResp.load(token)
        signed_data = response["time_stamp_token"]["content"]
        statement = tsp.TSTInfo.load(bytes(signed_data["encap_content_info"]["content"]))
        statement["gen_time"] = time.astimezone(UTC)
        content = statement.dump(force=True)
        signed_data["encap_content_info"]["content"] = core.ParsableOctetString(content)
        signer = signed_data["signer_infos"][0]
        for attribute in signer["signed_attrs"]:
            if attribute["type"].native == "message_digest":
                attribute["values"] = [hashlib.sha256(content).digest()]
        signed = signer["signed_attrs"].untag().dump(force=True)
        signer["signature"] = self._key.sign(signed, ec.ECDSA(hashes.SHA256()))
        return response.dump(force=True)

    def openssl(self, *arguments):
        """Run `openssl` in the authority's folder, and return its output."""
        return subprocess.run(["openssl", *arguments], cwd=self.folder, capture_output=True, check=True).stdout
