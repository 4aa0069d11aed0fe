"""A certificate authority in the shape of Intel's, so that the real verifier can be exercised."""

import hashlib
import json
import struct
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._formats.params import Params
from pyteems._sgx.evidence import QuoteEvidence

MEASUREMENT = "5a" * 32
PRODUCTION, DEBUG = 0x5, 0x7

_SGX_OID = "1.2.840.113741.1.13.1"
_SGX_OID_DER = bytes.fromhex("2a864886f84d010d01")
_INTEL_VENDOR = bytes.fromhex("939a7233f79c4ca9940a0db3957f0607")
_FMSPC = bytes.fromhex("00606a000000")
_QE_SIGNER = bytes([0x51]) * 32
_SVN = 5
CPU_SVN = bytes([_SVN]) * 16


def days_on(days):
    return datetime.now(UTC) + timedelta(days=days)


def sign(key, data):
    r, s = decode_dss_signature(key.sign(data, ec.ECDSA(hashes.SHA256())))
    return r.to_bytes(32) + s.to_bytes(32)


def report_body(data, measurement=bytes(32), signer=bytes(32), flags=PRODUCTION):
    return CPU_SVN + struct.pack(
        "<32x Q 8x 32s 32x 32s 96x HH 60x 64s", flags, measurement, signer, 1, _SVN, data
    )


def _der(tag, *parts):
    body = b"".join(parts)
    return bytes([tag, len(body)] if len(body) < 128 else [tag, 0x81, len(body)]) + body


def _field(arcs, value):
    return _der(0x30, _der(6, _SGX_OID_DER, bytes(arcs)), value)


def _platform_extension():
    tcb = _der(
        0x30, _field([2, 17], _der(2, bytes([_SVN]))), _field([2, 18], _der(4, bytes([_SVN]) * 16))
    )
    fields = [_der(4, bytes(16)), tcb, _der(4, bytes(2)), _der(4, _FMSPC), _der(10, b"\0")]
    value = _der(0x30, *(_field([arc], field) for arc, field in enumerate(fields, 1)))
    return x509.UnrecognizedExtension(x509.ObjectIdentifier(_SGX_OID), value)


class Holder:
    """A key and its certificate."""

    def __init__(self, name, issuer=None, *, ca=False, extension=None):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        signer = issuer or self
        builder = x509.CertificateBuilder(
            signer.name, self.name, self.key.public_key(), x509.random_serial_number()
        )
        builder = builder.not_valid_before(days_on(-100)).not_valid_after(days_on(100))
        builder = builder.add_extension(x509.BasicConstraints(ca, None), critical=True)
        if extension:
            builder = builder.add_extension(extension, critical=False)
        self.certificate = builder.sign(signer.key, hashes.SHA256())
        self.chain = self.certificate.public_bytes(Encoding.PEM).decode()
        self.chain += issuer.chain if issuer else ""

    def revocation_list(self, revoked=()):
        builder = x509.CertificateRevocationListBuilder().issuer_name(self.name)
        builder = builder.last_update(days_on(-1)).next_update(days_on(30))
        builder = builder.add_extension(x509.CRLNumber(1), critical=False)
        for holder in revoked:
            entry = x509.RevokedCertificateBuilder(holder.certificate.serial_number, days_on(-1))
            builder = builder.add_revoked_certificate(entry.build())
        return builder.sign(self.key, hashes.SHA256()).public_bytes(Encoding.DER)


class Authority:
    def __init__(self):
        self._root = Holder("Test Root CA", ca=True)
        self._platforms = Holder("Test PCK Processor CA", self._root, ca=True)
        self._platform = Holder("Test PCK", self._platforms, extension=_platform_extension())
        self._tcb_signer = Holder("Test TCB Signing", self._root)
        self.root_ca = self._root.certificate.public_bytes(Encoding.DER)

    def quote(self, body):
        """A version 3 ECDSA quote of an enclave's report body."""
        key = ec.generate_private_key(ec.SECP256R1())
        point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)[1:]
        signed = struct.pack("<HH 4x HH 16s 20x", 3, 2, _SVN, _SVN, _INTEL_VENDOR) + body
        qe_report = report_body(hashlib.sha256(point + bytes(32)).digest(), signer=_QE_SIGNER)
        chain = self._platform.chain.encode()
        proof = sign(key, signed) + point + qe_report + sign(self._platform.key, qe_report)
        proof += struct.pack("<H 32x HI", 32, 5, len(chain)) + chain
        return signed + struct.pack("<I", len(proof)) + proof

    def collateral(self, *, status="UpToDate", days_left=29, revoked=False, older=()):
        """`older` has further TCB levels, each a CPUSVN and its status."""
        dates = {
            "issueDate": f"{days_on(days_left - 30):%FT%TZ}",
            "nextUpdate": f"{days_on(days_left):%FT%TZ}",
            "tcbEvaluationDataNumber": 1,
        }
        level = {"tcbDate": dates["issueDate"], "tcbStatus": "UpToDate"}
        levels = [
            level
            | {
                "tcb": {"sgxtcbcomponents": [{"svn": part} for part in svn], "pcesvn": _SVN},
                "tcbStatus": name,
                "advisoryIDs": [] if name == "UpToDate" else [f"TEST-SA-{number}"],
            }
            for number, (svn, name) in enumerate([(CPU_SVN, status), *older], 1)
        ]
        documents = {
            "tcb_info": {
                "id": "SGX",
                "version": 3,
                "fmspc": _FMSPC.hex(),
                "pceId": "0000",
                "tcbType": 0,
                "tcbLevels": levels,
            },
            "qe_identity": {
                "id": "QE",
                "version": 2,
                "miscselect": "00" * 4,
                "miscselectMask": "FF" * 4,
                "attributes": "05" + "00" * 15,
                "attributesMask": "FF" * 16,
                "mrsigner": _QE_SIGNER.hex(),
                "isvprodid": 1,
                "tcbLevels": [level | {"tcb": {"isvsvn": _SVN}}],
            },
        }
        collateral = {
            "pck_crl_issuer_chain": self._platforms.chain,
            "root_ca_crl": self._root.revocation_list().hex(),
            "pck_crl": self._platforms.revocation_list([self._platform] * revoked).hex(),
        }
        for name, document in documents.items():
            text = json.dumps(document | dates, separators=(",", ":"))
            collateral[name] = text
            collateral[f"{name}_signature"] = sign(self._tcb_signer.key, text.encode()).hex()
            collateral[f"{name}_issuer_chain"] = self._tcb_signer.chain
        return collateral

    def server(
        self, number, *, measurement=MEASUREMENT, flags=PRODUCTION, oldest=CPU_SVN, **collateral
    ):
        key = bytes([number + 1]) * 32
        data = b"TEEMS static key" + bytes(part ^ _SVN for part in oldest) + key
        quote = self.quote(report_body(data, bytes.fromhex(measurement), flags=flags))
        evidence = QuoteEvidence(quote, json.dumps(self.collateral(**collateral)).encode())
        return ServerEntry("127.0.0.1", 7000 + number, key, evidence.pack())


def fleet_of(*servers):
    return Manifest(Params(clients=8, servers=len(servers)), servers)
