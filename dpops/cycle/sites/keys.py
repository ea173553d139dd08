"""Each party's private key, and the certificates by which the others know it."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dpops.cycle.sites.terms import sites_of
from dpops.errors import InputError
from dpops.project.project import Project

# RFC 5280's date for a certificate that does not expire. A party is dropped by deleting its file.
_NEVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def certificate_file(project: Project, party: str) -> Path:
    return project.place(sites_of(project).certificates) / f"{party}.pem"


def key_file(project: Project) -> Path:
    return project.place(sites_of(project).private_key)


def create(project: Project) -> None:
    """Make this party's certificate, and its key if need be, unless it has a certificate."""
    name, file = sites_of(project).own_name, key_file(project)
    if (own := certificate_file(project, name)).exists():
        return
    try:
        if not file.exists():
            pem = ec.generate_private_key(ec.SECP384R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
            file.parent.mkdir(parents=True, exist_ok=True)
            with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
                out.write(pem)
        certificate = _self_signed(_read_key(file), name)
        own.parent.mkdir(parents=True, exist_ok=True)
        own.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None


def private_key(project: Project) -> ec.EllipticCurvePrivateKey:
    """This party's key, once it is known to be the one in its certificate."""
    key, name = _read_key(key_file(project)), sites_of(project).own_name
    if key.public_key() != public_key(project, name):
        raise InputError(
            f"{certificate_file(project, name)} is not the certificate of the key at "
            f"{key_file(project)}.\n  Restore the key. Or delete that certificate, run "
            "`dpops init` and send the new one to the others."
        )
    return key


def certificate(project: Project, party: str) -> x509.Certificate:
    file = certificate_file(project, party)
    try:
        return x509.load_pem_x509_certificate(file.read_bytes())
    except OSError as error:
        fault = error.strerror
    except ValueError:
        fault = "it is not a certificate in PEM form"
    raise InputError(
        f'Cannot read {file}: {fault}.\n  `dpops init` makes that file at "{party}". Get it from '
        "them in a way that you trust."
    )


def public_key(project: Project, party: str) -> ec.EllipticCurvePublicKey:
    if not isinstance(key := certificate(project, party).public_key(), ec.EllipticCurvePublicKey):
        raise InputError(f"{certificate_file(project, party)} must hold an elliptic-curve key.")
    return key


def _read_key(file: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(file.read_bytes(), None)
    except OSError as error:
        raise InputError(
            f"Cannot read the private key {file}: {error.strerror}.\n"
            "  `dpops init` makes one, unless this party has a certificate already."
        ) from None
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{file} must hold an elliptic-curve key in PEM form, with no password.")
    return key


def _self_signed(key: ec.EllipticCurvePrivateKey, party: str) -> x509.Certificate:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, party[:64])])
    return x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.now(UTC) - timedelta(days=1),
        not_valid_after=_NEVER,
    ).sign(key, hashes.SHA384())
