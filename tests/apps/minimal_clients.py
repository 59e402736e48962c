"""Clients for Redis and the sink that load in milliseconds, since each inspection starts an interpreter."""

import os
import socket
from urllib.parse import urlsplit

REQUEST_TIMEOUT = 5


def open_connection(url):
    connection = socket.socket()
    connection.connect((url.hostname.encode(), url.port))
    return connection


def post_effect(key):
    """Return whether the sink answered with 2xx."""
    url = urlsplit(os.environ["QUEUEQUAKE_SINK"])
    with open_connection(url) as connection:
        connection.sendall(f"POST {url.path}/effect/{key} HTTP/1.1\r\nContent-Length: 0\r\n\r\n".encode())
        return connection.recv(4096).startswith(b"HTTP/1.1 2")


class RedisClient:
    """It never retries: a timeout or a closed connection raises."""

    def __init__(self, timeout=REQUEST_TIMEOUT):
        self._timeout = timeout
        self._socket = open_connection(urlsplit(os.environ["REDIS_URL"]))
        self._reader = self._socket.makefile("rb")

    def execute_command(self, *arguments, blocking_seconds=0):
        self._socket.settimeout(self._timeout and self._timeout + blocking_seconds)
        fields = "".join(f"${len(text)}\r\n{text}\r\n" for text in map(str, arguments))
        self._socket.sendall(f"*{len(arguments)}\r\n{fields}".encode())
        return self._read_reply()

    def read_lists(self, names):
        """Return the items of each list by its name, read atomically."""
        script = (
            "local r = {} for i, key in ipairs(KEYS) do r[i] = redis.call('LRANGE', key, 0, -1) end return r"
        )
        return dict(zip(names, self.execute_command("EVAL", script, len(names), *names), strict=True))

    def _read_reply(self):
        line = self._reader.readline().decode()
        reply_type, value = line[0], line[1:].strip()
        if reply_type == "-":
            raise RuntimeError(value)
        if reply_type == ":":
            return int(value)
        if value == "-1":
            return None
        if reply_type == "*":
            return [self._read_reply() for _ in range(int(value))]
        return self._reader.readline().decode().strip() if reply_type == "$" else value
