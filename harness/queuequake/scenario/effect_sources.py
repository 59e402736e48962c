"""The addresses under `http:` and `smtp:` in `app.effects`."""

import re
from typing import NamedTuple
lazy from urllib.parse import unquote, urlsplit

from queuequake.scenario.addresses import IpEndpoint, NamedEndpoint, UnixEndpoint, parse_endpoint

HTTP_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_IMPLICIT_TLS_SMTP_PORTS = (465, 2465)
_PATH_WILDCARDS = {"*": "[^/]*", "{key}": "[^/]+", "{ref}": "(?P<ref>[^/]+)"}


class ProviderAddress(NamedTuple):
    scheme: str  # http, https or smtp
    endpoint: IpEndpoint | NamedEndpoint

    @property
    def host(self) -> str:
        return str(self.endpoint[0])

    @property
    def has_implicit_tls(self) -> bool:
        return self.scheme == "https" or (
            self.scheme == "smtp" and self.endpoint.port in _IMPLICIT_TLS_SMTP_PORTS
        )

    def list_endpoints(self) -> list[IpEndpoint | NamedEndpoint]:
        """Return what a client connects to. `localhost` is in /etc/hosts, so no query shows that name."""
        if self.host.rpartition(".")[2] != "localhost" and self.host not in ("127.0.0.1", "::1"):
            return [self.endpoint]
        return [parse_tcp_endpoint(f"{host}:{self.endpoint.port}") for host in ("127.0.0.1", "[::1]")]


class HttpSource(NamedTuple):
    method: str
    address: ProviderAddress
    path_pattern: re.Pattern[str]

    @property
    def origin(self) -> str:
        return f"{self.address.scheme}://{self.address.endpoint}"

    def match_request(self, method: str, path: str) -> re.Match[str] | None:
        return self.path_pattern.fullmatch(path.removesuffix("/")) if method == self.method else None


def parse_tcp_endpoint(text: str) -> IpEndpoint | NamedEndpoint:
    """Raises ValueError, with a message for the user."""
    try:
        endpoint = parse_endpoint(text)
    except ValueError:
        endpoint = None
    if not endpoint or isinstance(endpoint, UnixEndpoint):
        # The value is not quoted if it may hold a password.
        raise ValueError(
            f"{'the value' if '@' in text else repr(text[:100])} is not an address; write HOST:PORT"
        )
    return endpoint


def parse_http_source(text: str) -> HttpSource:
    """Parse `POST https://HOST:PORT/PATH`. Raises ValueError, with a message for the user."""
    *methods, url_text = text.split() or [""]
    method, url = " ".join(methods).upper() or "POST", urlsplit(url_text)
    if method not in HTTP_METHODS or url.scheme not in _DEFAULT_PORTS or not url.netloc:
        raise ValueError("write a method and a URL, as in POST https://api.example.com/v1/charges")
    if url.query or url.fragment:
        raise ValueError(
            "a query string is not compared, so leave it out; `match` selects requests by their text"
        )
    has_port = re.search(r":[^\]]*$", url.netloc)
    endpoint = parse_tcp_endpoint(url.netloc if has_port else f"{url.netloc}:{_DEFAULT_PORTS[url.scheme]}")
    parts = re.split(r"(\*|\{key\}|\{ref\})", unquote(url.path).removesuffix("/"))
    if parts.count("{ref}") > 1:
        raise ValueError("the path has {ref} more than once")
    pattern = "".join(_PATH_WILDCARDS.get(part) or re.escape(part) for part in parts)
    return HttpSource(method, ProviderAddress(url.scheme, endpoint), re.compile(pattern))


def parse_provider_address(http: str | None, smtp: str | None) -> ProviderAddress:
    return (
        parse_http_source(http).address if http else ProviderAddress("smtp", parse_tcp_endpoint(smtp or ""))
    )
