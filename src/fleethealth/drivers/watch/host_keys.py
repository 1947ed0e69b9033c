"""Whether ssh would trust a host's key. Where that is in doubt the key is refused, and ssh itself gets the host."""

import base64
import os
import subprocess
import time
from collections import defaultdict

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from fleethealth.drivers.watch.route import RESOLVE_SECONDS, RefusedError, Route, StreamError

_CERTIFICATE = "-cert-v01@openssh.com"
_PLAIN, _AUTHORITY, _REVOKED = "", "@cert-authority", "@revoked"


def _entries(name: str, files: list[str]) -> list[list[str]]:
    """ssh-keygen knows the hashes, wildcards and negations."""
    lines: list[str] = []
    for file in filter(os.path.isfile, files):
        argv = ["ssh-keygen", "-F", name, "-f", file]
        lines += subprocess.run(
            argv, capture_output=True, errors="replace", timeout=RESOLVE_SECONDS
        ).stdout.splitlines()
    marked = (line.split() if line.lstrip().startswith("@") else [_PLAIN, *line.split()] for line in lines)
    return [words for words in marked if len(words) >= 4 and not words[1].startswith("#")]


def _text_of(key: serialization.SSHCertPublicKeyTypes) -> str:
    return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode().split()[1]


def _certified_key(kind: str, key: str) -> str:
    """The key within a certificate, or the key itself."""
    if not kind.endswith(_CERTIFICATE):
        return key
    try:
        found = serialization.load_ssh_public_identity(f"{kind} {key}".encode())
    except (ValueError, UnsupportedAlgorithm) as error:
        raise RefusedError("known_hosts revokes a certificate that only ssh can read") from error
    return _text_of(found.public_key()) if isinstance(found, serialization.SSHCertificate) else key


class KnownKeys:
    def __init__(self, route: Route) -> None:
        for option in ("RevokedHostKeys", "KnownHostsCommand"):
            if route[option.lower()]:
                raise RefusedError(f"its SSH configuration has {option}, which only ssh can follow")
        self._route, self._name = route, route["hostkeyalias"] or route.host
        files = [*route.paths("userknownhostsfile"), *route.paths("globalknownhostsfile")]
        has_port = route.port != 22 and not route["hostkeyalias"]
        entries = _entries(f"[{self._name}]:{route.port}", files) if has_port else []
        # By marker, each key with its type.
        self._keys: dict[str, dict[str, str]] = defaultdict(dict)
        for marker, _hosts, kind, key, *_comment in entries or _entries(self._name, files):
            self._keys[marker][_certified_key(kind, key) if marker == _REVOKED else key] = kind

    def algorithms(self) -> list[str]:
        """Those that ssh would take, with those first for which there is something to check against."""

        def is_known(algorithm: str) -> bool:
            kind = "ssh-rsa" if algorithm.startswith("rsa-") else algorithm
            return (
                bool(self._keys[_AUTHORITY])
                if algorithm.endswith(_CERTIFICATE)
                else kind in self._keys[_PLAIN].values()
            )

        allowed = self._route["hostkeyalgorithms"].split(",")
        return sorted(allowed, key=lambda each: (not is_known(each), not is_known(each) and _CERTIFICATE in each))

    def _is_certified(self, key: paramiko.PKey) -> bool:
        if not key.public_blob:
            return False
        try:
            line = key.public_blob.key_type.encode() + b" " + base64.b64encode(key.public_blob.key_blob)
            certificate = serialization.load_ssh_public_identity(line)
            if not isinstance(certificate, serialization.SSHCertificate):
                return False
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return False
        authority, signed_by = _text_of(certificate.signature_key()), getattr(certificate, "_inner_sig_type", b"")
        if authority in self._keys[_REVOKED]:
            raise RefusedError("the authority that signed its host key is revoked")
        return (
            authority in self._keys[_AUTHORITY]
            and bytes(signed_by).decode() in self._route["casignaturealgorithms"].split(",")
            and certificate.type is serialization.SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and self._name.encode() in certificate.valid_principals
            and not certificate.critical_options
        )

    def check(self, key: paramiko.PKey) -> bool:
        """Raises where the key is refused. Returns whether the host may be given a password."""
        if key.get_base64() in self._keys[_REVOKED]:
            raise RefusedError("its host key is revoked")
        if isinstance(key, paramiko.RSAKey) and key.get_bits() < int(self._route["requiredrsasize"] or 1024):
            raise RefusedError("its host key is shorter than RequiredRSASize")
        if self._is_certified(key) or key.get_base64() in self._keys[_PLAIN]:
            return True
        if not self._route.is_on("stricthostkeychecking"):
            return not self._keys[_PLAIN]
        if self._keys[_PLAIN]:
            raise RefusedError("its host key has changed; find out why, then correct known_hosts")
        raise StreamError("its host key is not known; connect once with ssh, and check the key")
