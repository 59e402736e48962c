"""Host names and system sockets, in namespaces that hold only the test's own name server and listeners."""

import shutil
import subprocess
import threading
from pathlib import Path

import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset
import pytest
from namespace_support import SERVER_IP, in_namespaces, replace_file
from network_support import CLIENTS_DIRECTORY, Listener, build_client_commands, run_isolated
from sandbox_support import build_python_command

ZONE = ("api.example.test", "db.example.test", "cache.corp.test")


def start_name_server():
    """Return the set to which it adds each name that it is asked for."""
    server, queried_names = Listener("udp", (SERVER_IP, 53)).socket, set()
    server.setblocking(True)

    def serve_queries():
        while True:
            query, _, client_address = dns.query.receive_udp(server)
            response, (question,) = dns.message.make_response(query, recursion_available=True), query.question
            queried_names.add(name := question.name.to_text(omit_final_dot=True))
            if name not in ZONE:
                response.set_rcode(dns.rcode.NXDOMAIN)
            elif question.rdtype == dns.rdatatype.A:
                response.answer = [dns.rrset.from_text(question.name, 1, "IN", "A", SERVER_IP)]
            dns.query.send_udp(server, response, client_address)

    threading.Thread(target=serve_queries, daemon=True).start()
    return queried_names


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    java = [shutil.which("java"), "-XX:TieredStopAtLevel=1", str(CLIENTS_DIRECTORY / "Client.java")]
    return build_client_commands(tmp_path_factory.mktemp("clients")) | {"java": java}


@pytest.mark.parametrize(
    ("language", "transport", "configuration"),
    [
        *((language, "tcp", "") for language in ("python", "node", "go", "shell", "java")),
        ("node", "cares", ""),
        ("python", "tcp", "options use-vc"),
        ("go", "tcp", "options use-vc"),
        ("python", "tcp", "search corp.test\noptions ndots:5"),
    ],
)
@in_namespaces
def test_only_an_allowed_name_is_looked_up_and_reached(clients, language, transport, configuration):
    queried_names = start_name_server()
    replace_file("/etc/resolv.conf", f"nameserver {SERVER_IP}\n{configuration}\n")
    with Listener("tcp", (SERVER_IP, 443)) as api, Listener("tcp", (SERVER_IP, 5432)) as database:
        refused = ["db.example.test:5432", "unknown.example.test:443"]
        # The test's name server has no TCP.
        allowed = [] if "use-vc" in configuration else ["api.example.test:443"]
        refused += ["api.example.test:5432"]
        command = [*clients[language], *(f"{transport}={address}" for address in allowed + refused)]
        output, blocked = run_isolated(command, allow=allowed)
        assert output == ["sent"] * len(allowed) + ["refused"] * len(refused)
        assert blocked == dict.fromkeys(refused, 1)
        assert (api.read_received(), database.read_received()) == ([language] * len(allowed), [])
    assert {name.removesuffix(".corp.test") for name in queried_names} == {
        address[:-4] for address in allowed
    }


@in_namespaces
def test_c_ares_accepts_the_reply_of_an_ipv6_name_server(clients):
    replace_file("/etc/resolv.conf", "nameserver ::1\n")
    with Listener("udp", ("::1", 53)) as name_server:
        result = run_isolated([*clients["node"], "cares=db.example.test:5432"])
        assert (result, name_server.read_received()) == ((["refused"], {"db.example.test:5432": 1}), [])


@in_namespaces
def test_allowed_names_from_the_hosts_file_and_the_search_list(clients):
    start_name_server()
    replace_file("/etc/resolv.conf", f"nameserver {SERVER_IP}\nsearch corp.test\n")
    with Listener("tcp", (SERVER_IP, 1)), Listener("tcp", (SERVER_IP, 2)), Listener("tcp", ("127.0.0.1", 3)):
        allowed = ["static.example.test:1", "cache:2", "localhost:3", "missing.example.test:4"]
        command = [*clients["python"], *(f"tcp={address}" for address in [*allowed, "redis:6379"])]
        output, blocked = run_isolated(command, allow=allowed)
    assert output == ["sent"] * 3 + ["[Errno -2] Name or service not known", "refused"]
    assert blocked == {"redis:6379": 1}


@in_namespaces
def test_a_wildcard_listener_of_the_trial_is_reached_only_at_local_addresses(clients):
    source = f"""
from socket import *
server = create_server(("::", 80), family=AF_INET6, dualstack_ipv6=True)
for host in ("{SERVER_IP}", "localhost", "app.localhost", gethostname(), "198.51.100.1", "web.example.test"):
    print(socket().connect_ex((host, 80)) == 0)
getaddrinfo("localhost", 5432), getfqdn("198.51.100.1")"""
    output, blocked = run_isolated(build_python_command(source))
    assert output == ["True"] * 4 + ["False"] * 2
    assert blocked == {"198.51.100.1:80": 1, "web.example.test:80": 1}
    assert run_isolated([*clients["go"], "self=:0"]) == (["sent"], {})


@in_namespaces
def test_an_unconnected_socket_gets_its_reply_from_the_name_server_address():
    queried_names = start_name_server()
    query = dns.message.make_query("db.example.test", "A").to_wire()
    source = f"""
from socket import *
client, name_server = socket(type=SOCK_DGRAM), ("{SERVER_IP}", 53)
for malformed in (b"", b"x" * 13, {query[:-3]}):
    client.sendto(malformed, name_server)
client.sendto({query}, name_server)
print(client.recvfrom(512)[1] == name_server)
client.sendmsg([{query}], [], 0, name_server)
print(client.recvmsg(512)[3] == name_server)"""
    assert run_isolated(build_python_command(source)) == (["True", "True"], {})
    assert not queried_names


@pytest.mark.parametrize(
    ("path", "transport", "expected_output", "expected_received"),
    [
        ("/run/systemd/userdb/io.systemd.Multiplexer", "unix", "0", ["data"]),
        ("/run/nslcd/socket", "unix", "0", ["data"]),
        ("/run/nscd/socket", "unix", "111", []),
        ("/run/systemd/resolve/io.systemd.Resolve", "unix", "111", []),
        ("/run/systemd/journal/dev-log", "udp", "0", []),
    ],
)
@in_namespaces
def test_sockets_of_the_c_library_are_not_listed(path, transport, expected_output, expected_received):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Listener(transport, path) as listener:
        source = f"""
from socket import *
client = socket(AF_UNIX, {listener.socket.type:d})
print(error := client.connect_ex({path!r}))
error or client.send(b"data")"""
        assert run_isolated(build_python_command(source)) == ([expected_output], {})
        assert listener.read_received() == expected_received


@in_namespaces
def test_the_addresses_of_localhost_keep_their_order():
    command = build_python_command("import socket; print(socket.getaddrinfo('localhost', 80))")
    expected = subprocess.check_output(command, text=True).splitlines()
    assert "::1" in expected[0] and "127.0.0.1" in expected[0]
    assert run_isolated(command) == (expected, {})
