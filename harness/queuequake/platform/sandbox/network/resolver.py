"""The stub name server, which answers the app's DNS queries from the HostTable and forwards none."""

import socket
from contextlib import suppress
from functools import cached_property, partial

import dns.exception
import dns.message
import dns.name
import dns.rcode
import dns.rdatatype
import dns.resolver
import dns.rrset

from queuequake.platform.sandbox.network.datagrams import Reply
from queuequake.platform.sandbox.network.hosts import HostTable
from queuequake.platform.sandbox.network.lookup import LookupResult
from queuequake.platform.sandbox.network.sockaddr import LOOPBACK
from queuequake.scenario.addresses import IpEndpoint
lazy from queuequake.platform.sandbox.supervisor import Supervisor

_IP_VERSIONS = {dns.rdatatype.A: 4, dns.rdatatype.AAAA: 6}
_TTL_SECONDS = 30
_MAX_ANSWERS = 8  # these fit into a datagram of 512 bytes, whatever the name
_REVERSE_ZONE = dns.name.from_text("arpa")


class StubResolver:
    def __init__(self, supervisor: Supervisor, hosts: HostTable) -> None:
        self._supervisor = supervisor
        self._hosts = hosts
        configuration = dns.resolver.Resolver(configure=False)
        with suppress(dns.exception.DNSException, ValueError):
            configuration.read_resolv_conf("/etc/resolv.conf")
        self._search_domains = configuration.search or [configuration.domain]
        self._ndots = configuration.ndots or 1

    def answer_query(self, data: bytes, reply: Reply) -> None:
        try:
            query = dns.message.from_wire(data)
            response = dns.message.make_response(query, recursion_available=True)
            (question,) = query.question
        except dns.exception.DNSException, ValueError:
            return

        def send_response(result: LookupResult) -> None:
            if isinstance(result, OSError):
                is_unknown = result.errno in (socket.EAI_NONAME, socket.EAI_NODATA)
                response.set_rcode(dns.rcode.NXDOMAIN if is_unknown else dns.rcode.SERVFAIL)
            elif answers := [str(ip) for ip in result if ip.version == _IP_VERSIONS[question.rdtype]]:
                records = answers[:_MAX_ANSWERS]
                response.answer = [
                    dns.rrset.from_text_list(question.name, _TTL_SECONDS, "IN", question.rdtype, records)
                ]
            reply(response.to_wire())

        if question.name.is_subdomain(_REVERSE_ZONE) and question.rdtype == dns.rdatatype.PTR:
            send_response(socket.gaierror(socket.EAI_NONAME, "no reverse look-ups"))
        elif question.rdtype in _IP_VERSIONS:
            self._hosts.resolve_host(self._get_host(question.name), send_response)
        else:
            send_response([])

    def _get_host(self, name: dns.name.Name) -> str:
        """Return the name that the app looked up, to which its resolver may have added a search domain."""
        host = name.to_text(omit_final_dot=True).lower()
        if host not in self._hosts.allowed_hosts:
            for domain in self._search_domains:
                if domain != dns.name.root and name != domain and name.is_subdomain(domain):
                    prefix = name.relativize(domain).to_text().lower()
                    if prefix.count(".") < self._ndots or prefix in self._hosts.allowed_hosts:
                        return prefix
        return host

    @cached_property
    def tcp_endpoint(self) -> IpEndpoint:
        listener = socket.create_server((str(LOOPBACK), 0))
        listener.setblocking(False)
        self._supervisor.add_reader(listener.fileno(), partial(self._accept_connection, listener))
        return IpEndpoint(LOOPBACK, listener.getsockname()[1])

    def _accept_connection(self, listener: socket.socket) -> None:
        with suppress(BlockingIOError, ConnectionError):
            connection, _ = listener.accept()
            connection.setblocking(False)
            read = partial(self._read_stream, connection, bytearray())
            self._supervisor.add_reader(connection.fileno(), read)

    def _read_stream(self, connection: socket.socket, buffer: bytearray) -> None:
        try:
            data = connection.recv(4096)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._supervisor.remove_reader(connection.fileno())
            connection.close()
        buffer += data
        # Each message follows its length, in two bytes.
        while len(buffer) >= (end := 2 + int.from_bytes(buffer[:2])):
            self.answer_query(bytes(buffer[2:end]), partial(_write_stream, connection))
            del buffer[:end]


def _write_stream(connection: socket.socket, message: bytes) -> None:
    with suppress(OSError):
        connection.sendall(len(message).to_bytes(2) + message)
