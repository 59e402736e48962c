"""A certificate authority that lasts for one trial."""

import ssl
from collections.abc import Mapping
from pathlib import Path

import trustme
from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

# Each of the first group replaces a client's trusted roots, and Node.js adds its own to them.
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "NODE_EXTRA_CA_CERTS",
)
# A client may reach a loopback address by any of these, whichever the scenario names.
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class TrialAuthority:
    def __init__(self, directory: Path, *, includes_system_roots: bool) -> None:
        self._authority = trustme.CA(organization_name="queuequake")
        self._directory = directory
        self._includes_system_roots = includes_system_roots

    def build_variables(self, caller_variables: Mapping[str, str]) -> dict[str, str]:
        """Write the files that clients must trust, and return the variables that name them."""
        certificate = self._authority.cert_pem.bytes()
        system_file = ssl.get_default_verify_paths().cafile if self._includes_system_roots else None
        system_roots = Path(system_file).read_bytes() if system_file else b""
        bundle_path = self._write_file("ca.pem", certificate + system_roots)
        variables = dict.fromkeys((*_CA_VARIABLES, "QUEUEQUAKE_CA_FILE"), bundle_path)
        # A truststore replaces the JVM's own roots, which the hosts under `app.allow` need.
        if not self._includes_system_roots:
            entry = pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(certificate), b"queuequake")
            truststore_path = self._write_file(
                "ca.p12", pkcs12.serialize_java_truststore([entry], NoEncryption())
            )
            # Of two values for one property, the JVM takes the last.
            variables["JAVA_TOOL_OPTIONS"] = (
                f"{caller_variables.get('JAVA_TOOL_OPTIONS', '')} "
                f'-Djavax.net.ssl.trustStore="{truststore_path}" -Djavax.net.ssl.trustStoreType=PKCS12'
            ).lstrip()
        return variables

    def _write_file(self, name: str, content: bytes) -> str:
        (path := self._directory / name).write_bytes(content)
        path.chmod(0o644)
        return str(path)

    def create_server_context(self, host: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        hosts = _LOOPBACK_HOSTS if host in _LOOPBACK_HOSTS else (host,)
        self._authority.issue_cert(*hosts).configure_cert(context)
        return context
