"""Each way of naming a destination, under a real supervisor and against the test's own listeners."""

import os
from textwrap import dedent

import pytest
from network_support import Listener, run_isolated
from queuequake import limits
from sandbox_support import build_python_command

PRELUDE = """
import ctypes, errno, os, struct, sys
from socket import *

libc = ctypes.CDLL(None, use_errno=True)

def print_result(function, *arguments):
    try:
        function(*arguments)
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])

def call_libc(name, *arguments):
    if (result := getattr(libc, name)(*arguments)) < 0:
        raise OSError(ctypes.get_errno(), name)
    return result

def connect_and_send(client, address):
    client.connect(address)
    client.send(b"data")

def pack_sockaddr(family, port):
    return struct.pack("H", family) + port.to_bytes(2) + inet_aton("127.0.0.1") + bytes(8)

def send_messages(client, *ports):
    buffers = [ctypes.create_string_buffer(pack_sockaddr(AF_INET, port)) for port in ports]
    data = ctypes.create_string_buffer(b"data")
    iovec = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(data), 4))
    vector = b"".join(
        struct.pack("PIPNPNi4xI4x", ctypes.addressof(name), 16, ctypes.addressof(iovec), 1, 0, 0, 0, 0)
        for name in buffers
    )
    return call_libc("sendmmsg", client.fileno(), ctypes.create_string_buffer(vector), len(ports), 0)

tcp, tcp6 = socket(), socket(AF_INET6)
udp, udp6 = socket(type=SOCK_DGRAM), socket(AF_INET6, SOCK_DGRAM)
unix, unix_datagram = socket(AF_UNIX), socket(AF_UNIX, SOCK_DGRAM)
"""
SENDERS = {
    "connect": ("tcp", "connect_and_send, tcp, ('127.0.0.1', PORT)"),
    "unspecified address": ("tcp", "connect_and_send, tcp, ('0.0.0.0', PORT)"),
    "v4-mapped": ("tcp", "connect_and_send, tcp6, ('::ffff:127.0.0.1', PORT)"),
    "Fast Open sendto": ("tcp", "tcp.sendto, b'data', MSG_FASTOPEN, ('127.0.0.1', PORT)"),
    "Fast Open sendmsg": ("tcp", "tcp.sendmsg, [b'data'], [], MSG_FASTOPEN, ('127.0.0.1', PORT)"),
    "sendto": ("udp", "udp.sendto, b'data', ('127.0.0.1', PORT)"),
    "sendto v4-mapped": ("udp", "udp6.sendto, b'data', ('::ffff:127.0.0.1', PORT)"),
    "sendto AF_UNSPEC": (
        "udp",
        "call_libc, 'sendto', udp.fileno(), b'data', 4, 0, pack_sockaddr(0, PORT), 16",
    ),
    "sendmsg": ("udp", "udp.sendmsg, [b'data'], [], 0, ('127.0.0.1', PORT)"),
    "sendmmsg": ("udp", "send_messages, udp, PORT"),
}


def run_python(source, **options):
    return run_isolated(build_python_command(PRELUDE + dedent(source)), **options)


def get_unused_port():
    with Listener("tcp") as listener:
        return listener.port


@pytest.mark.parametrize("sender", SENDERS)
def test_a_listener_outside_the_trial_is_reached_only_if_allowed(sender):
    transport, arguments = SENDERS[sender]
    with Listener(transport) as listener:
        source = f"PORT = {listener.port}; print_result({arguments})"
        assert run_python(source) == (["ECONNREFUSED"], {listener.address: 1})
        assert listener.read_received() == []
        assert run_python(source, allow=[listener.address]) == (["ok"], {})
        assert listener.read_received() == ["data"]


@pytest.mark.parametrize("host", ["::1", "::"])
def test_ipv6(host):
    with Listener("tcp", ("::1", 0)) as listener:
        source, address = (
            f"print_result(connect_and_send, tcp6, ({host!r}, {listener.port}))",
            f"[::1]:{listener.port}",
        )
        assert run_python(source, allow=[f"127.0.0.1:{listener.port}"]) == (["ECONNREFUSED"], {address: 1})
        assert run_python(source, allow=[address]) == (["ok"], {})
        assert listener.read_received() == ["data"]


def test_sendmmsg_stops_before_the_first_refused_message():
    with Listener("udp") as allowed, Listener("udp") as refused:
        source = f"print(send_messages(udp, {allowed.port}, {refused.port}, {allowed.port}))"
        assert run_python(source, allow=[allowed.address]) == (["1"], {})
        assert (allowed.read_received(), refused.read_received()) == (["data"], [])


def test_a_udp_connect_succeeds_and_only_its_datagrams_are_counted():
    with Listener("udp") as listener:
        connect = f"udp.connect(('127.0.0.1', {listener.port})); print(udp.getsockname()[0])"
        assert run_python(connect) == (["127.0.0.1"], {})
        send = "; udp.send(b'a'); os.write(udp.fileno(), b'b'); udp.sendmsg([b'c'])"
        assert run_python(connect + send) == (["127.0.0.1"], {listener.address: 3})
        assert listener.read_received() == []


@pytest.mark.parametrize("name", ["'{}/server.sock'", "'server.sock'", "'link'", "'/proc/self/cwd/link'"])
def test_a_unix_path_is_resolved_as_the_app_resolves_it(tmp_path, name):
    (tmp_path / "link").symlink_to("server.sock")
    with Listener("unix", str(tmp_path / "server.sock")) as listener:
        source = f"print_result(connect_and_send, unix, {name.format(tmp_path)})"
        assert run_python(source, cwd=tmp_path) == (["ECONNREFUSED"], {listener.address: 1})
        assert run_python(source, cwd=tmp_path, allow=["./link"]) == (["ok"], {})
        assert listener.read_received() == ["data"]


def test_an_abstract_name_and_a_unix_datagram(tmp_path):
    name = f"queuequake test {os.getpid()}"
    with Listener("unix", f"\0{name}") as stream, Listener("udp", str(tmp_path / "datagram")) as datagram:
        source = f"""
            print_result(connect_and_send, unix, {stream.address!r})
            print_result(unix_datagram.sendto, b'data', {datagram.address!r})"""
        assert run_python(source) == (["ECONNREFUSED"] * 2, {f"@{name}": 1, datagram.address: 1})
        assert run_python(source, allow=[f"@{name}", datagram.address]) == (["ok"] * 2, {})
        assert stream.read_received() == datagram.read_received() == ["data"]


def test_a_missing_path_is_listed_even_if_it_is_not_utf_8(tmp_path):
    source = r"print_result(unix.connect, b'caf\xe9')"
    assert run_python(source, cwd=tmp_path) == (["ENOENT"], {rf"{tmp_path}/caf\xe9": 1})


@pytest.mark.parametrize(
    ("server", "bound", "client", "destination"),
    [
        ("tcp", "('127.0.0.1', PORT)", "socket()", "('127.0.0.1', PORT)"),
        ("tcp", "('127.0.0.1', PORT)", "socket(AF_INET6)", "('::ffff:127.0.0.1', PORT)"),
        ("tcp6", "('::1', PORT)", "socket(AF_INET6)", "('::1', PORT)"),
        ("tcp6", "('::ffff:127.0.0.1', PORT)", "socket()", "('127.0.0.1', PORT)"),
        ("unix", "'own.sock'", "socket(AF_UNIX)", "os.path.abspath('own.sock')"),
        ("unix", r"f'\0own {PORT}'", "socket(AF_UNIX)", r"f'\0own {PORT}'"),
    ],
)
def test_the_trial_reaches_its_own_listener_and_an_early_attempt_is_not_listed(
    tmp_path, server, bound, client, destination
):
    source = f"""
        PORT = {get_unused_port()}
        assert {client}.connect_ex({destination})
        {server}.bind({bound})
        {server}.listen()
        if not os.fork():
            {server}.close()
            connect_and_send({client}, {destination})
            os._exit(0)
        assert os.wait()[1] == 0
        print({server}.accept()[0].recv(9).decode())
        {server}.close()
        assert {client}.connect_ex({destination})"""
    assert run_python(source, cwd=tmp_path) == (["data"], {})


def test_the_trial_exchanges_datagrams_with_itself():
    source = f"""
        address = ('127.0.0.1', {get_unused_port()})
        early_client, client = socket(type=SOCK_DGRAM), socket(type=SOCK_DGRAM)
        early_client.connect(address)
        udp.bind(address)
        early_client.send(b'early')
        print(udp.recv(9).decode())
        client.sendto(b'echo', address)
        udp.sendto(*udp.recvfrom(9))
        print(client.recv(9).decode())"""
    assert run_python(source) == (["early", "echo"], {})


def test_a_port_of_the_trial_opens_no_other_address_or_transport():
    with Listener("tcp") as listener, Listener("udp", ("127.0.0.2", listener.port)) as datagram_listener:
        source = f"""
            own = create_server(('127.0.0.2', {listener.port}))
            print_result(tcp.connect, ('127.0.0.1', {listener.port}))
            print_result(udp.sendto, b'data', own.getsockname())"""
        assert run_python(source) == (
            ["ECONNREFUSED"] * 2,
            {listener.address: 1, datagram_listener.address: 1},
        )
        assert listener.read_received() == datagram_listener.read_received() == []


def test_a_port_shared_with_a_process_outside_the_trial_is_refused():
    with Listener("tcp", reuse_port=True) as outside:
        host, port = outside.socket.getsockname()
        source = (
            f"own = create_server({host, port}, reuse_port=True); print_result(tcp.connect, {host, port})"
        )
        assert run_python(source) == (["ECONNREFUSED"], {f"{host}:{port}": 1})


def test_io_uring_is_unavailable():
    assert run_python("print_result(call_libc, 'syscall', 425, 1, bytes(120))") == (["ENOSYS"], {})


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64 machine code")
def test_a_32_bit_system_call_kills_the_process():
    source = """
        import mmap, resource, signal
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        code.write(bytes.fromhex("b814000000 cd80 c3"))  # mov eax, 20 (getpid); int 0x80; ret
        if not os.fork():
            ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()
            os._exit(0)
        # SIGSEGV, if the kernel has no 32-bit ABI.
        print(os.WTERMSIG(os.wait()[1]) in (signal.SIGSYS, signal.SIGSEGV))"""
    assert run_python(source) == (["True"], {})


def test_calls_that_name_no_destination_are_unchanged():
    source = """
        first, second = socketpair()
        send_fds(first, [b'descriptor'], [1])
        print(recv_fds(second, 99, 1)[0].decode(), bool(if_nameindex()))
        print_result(call_libc, 'connect', udp.fileno(), bytes(16), 16)
        print_result(call_libc, 'connect', udp.fileno(), 8, 16)
        print_result(call_libc, 'connect', udp.fileno(), pack_sockaddr(AF_INET, 0), 5)"""
    assert run_python(source) == (["descriptor True", "ok", "EFAULT", "EINVAL"], {})


def test_the_number_of_listed_addresses_is_bounded(tmp_path):
    source = f"for index in range({limits.BLOCKED_ADDRESSES + 50}): unix.connect_ex(str(index))"
    _, blocked = run_python(source, cwd=tmp_path)
    assert (len(blocked), blocked["other addresses"]) == (limits.BLOCKED_ADDRESSES + 1, 50)
