"""Real TLS clients against the certificates of a trial's authority."""

import os
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from queuequake.trial.providers.certificates import TrialAuthority
from support import ROOT


@contextmanager
def serve_handshake(context):
    """Yield the port of a loopback listener that accepts one TLS connection."""

    def accept_connection():
        with suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connection, daemon=True).start()
        yield listener.getsockname()[1]


def verify_host(authority, declared_host, requested_host):
    client_context = ssl.create_default_context(cafile=authority.build_variables({})["QUEUEQUAKE_CA_FILE"])
    with (
        serve_handshake(authority.create_server_context(declared_host)) as port,
        socket.create_connection(("127.0.0.1", port)) as connection,
    ):
        client_context.wrap_socket(connection, server_hostname=requested_host).close()


@pytest.mark.parametrize(("declared", "requested"), [("127.0.0.1", "localhost"), ("localhost", "127.0.0.1")])
def test_a_loopback_certificate_is_valid_for_each_loopback_name(tmp_path, declared, requested):
    authority = TrialAuthority(tmp_path, includes_system_roots=False)
    verify_host(authority, declared, requested)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        verify_host(authority, "127.0.0.2", requested)


@pytest.mark.parametrize(("includes_system_roots", "expected"), [(False, "trusted"), (True, "untrusted")])
def test_java_gets_a_truststore_unless_it_needs_its_own_roots(tmp_path, includes_system_roots, expected):
    if not shutil.which("java"):
        pytest.skip("needs Java")
    (directory := tmp_path / "with space").mkdir()
    authority = TrialAuthority(directory, includes_system_roots=includes_system_roots)
    env = os.environ | {"JAVA_TOOL_OPTIONS": "-Dkept=yes"}
    command = ["java", "-XX:TieredStopAtLevel=1", ROOT / "tests/apps/network/TlsClient.java"]
    with serve_handshake(authority.create_server_context("127.0.0.1")) as port:
        output = subprocess.check_output(
            [*command, f"https://127.0.0.1:{port}/"], env=env | authority.build_variables(env), text=True
        )
    assert output.split() == ["yes", expected]
