"""The entries of `app.allow`."""

import re
from dataclasses import dataclass
from typing import NamedTuple
lazy import ipaddress

ALLOW_ALL = "*"
_SYNTAX_HINT = (
    'write HOST:PORT, [IPV6]:PORT, the path of a Unix socket (/run/my.sock, ./my.sock, @abstract) or "*"'
)
_HOST_AND_PORT = re.compile(r"(\[[^\[\]]*\]|[^:\[\]/]+):([0-9]{1,5})")
_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
# The C library reads a name that ends like this as an IPv4 address: 127.1, 0x7f000001.
_NUMERIC_LABEL = re.compile(r"[0-9]+|0x[0-9a-f]*")
_MAX_HOST_NAME_LENGTH = 253

type IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


class IpEndpoint(NamedTuple):
    ip: IpAddress
    port: int

    def __str__(self) -> str:
        return f"{self.ip}:{self.port}" if self.ip.version == 4 else f"[{self.ip}]:{self.port}"


class NamedEndpoint(NamedTuple):
    host: str  # in lower-case ASCII, with no final dot
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class UnixEndpoint:
    name: str
    is_abstract: bool = False

    def __str__(self) -> str:
        return "@" + self.name.replace("\0", "@") if self.is_abstract else self.name


type Endpoint = IpEndpoint | NamedEndpoint | UnixEndpoint


def unmap_ip(ip: IpAddress) -> IpAddress:
    """Return the IPv4 address for a v4-mapped `ip`, and any other unchanged."""
    return getattr(ip, "ipv4_mapped", None) or ip


def normalize_destination(ip: IpAddress, port: int) -> IpEndpoint:
    """Return the endpoint that the kernel connects to: an unspecified `ip` means loopback."""
    ip = unmap_ip(ip)
    if ip.is_unspecified:
        ip = ipaddress.ip_address("127.0.0.1" if ip.version == 4 else "::1")
    return IpEndpoint(ip, port)


def parse_endpoint(text: str) -> Endpoint:
    """Parse an entry other than ALLOW_ALL. Raises ValueError, with a message for the user."""
    text = text.strip()
    if text.startswith(("/", "./", "../")):
        return UnixEndpoint(text)
    if text.startswith("@") and len(text) > 1:
        return UnixEndpoint(text[1:], is_abstract=True)
    if "://" in text or "@" in text:
        # The value is not quoted, because a URL may hold a password.
        raise ValueError(f"an entry is a URL or has a user name; {_SYNTAX_HINT}")
    if not (match := _HOST_AND_PORT.fullmatch(text)):
        raise ValueError(f"{text[:100]!r} is not an address; {_SYNTAX_HINT}")
    host, port = match[1], int(match[2])
    if not 1 <= port <= 65535:
        raise ValueError(f"the port of {text[:100]!r} is not in the range 1 to 65535")
    try:
        return _parse_host(host, port)
    except ValueError:
        raise ValueError(f"{host[:100]!r} is not a host name or an IP address; {_SYNTAX_HINT}") from None


def _parse_host(host: str, port: int) -> IpEndpoint | NamedEndpoint:
    if host.startswith("["):
        # The zone of a link-local address is not compared.
        return normalize_destination(ipaddress.IPv6Address(host[1:-1].partition("%")[0]), port)
    name = host.encode("idna").decode().lower().removesuffix(".")
    if _NUMERIC_LABEL.fullmatch(name.rpartition(".")[2]):
        return normalize_destination(ipaddress.IPv4Address(name), port)
    if len(name) > _MAX_HOST_NAME_LENGTH or not _HOST_NAME.fullmatch(name):
        raise ValueError(name)
    return NamedEndpoint(name, port)


def normalize_allow_entry(text: str) -> str:
    return ALLOW_ALL if text.strip() == ALLOW_ALL else str(parse_endpoint(text))
