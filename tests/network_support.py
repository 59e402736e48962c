"""Listeners outside a trial, and clients that try to reach them from inside one."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from weakref import WeakSet

from queuequake.platform.sandbox.network.handler import NetworkHandler
from queuequake.platform.sandbox.network.messages import (
    AllowedHostsResolved,
    BlockedCount,
    RequestBlockedCounts,
    ResolveAllowedHosts,
)
from queuequake.scenario.addresses import parse_endpoint
from sandbox_support import run_actor, run_supervised
from support import ROOT

CLIENTS_DIRECTORY = ROOT / "tests" / "apps" / "network"
_listener_sockets = WeakSet()


class Listener:
    """A socket of the test's process. The kernel queues what arrives until `read_received` is called."""

    def __init__(self, transport, address=("127.0.0.1", 0), *, reuse_port=False):
        self.transport = transport
        is_unix = isinstance(address, str)
        family = socket.AF_UNIX if is_unix else socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.socket = socket.socket(family, socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM)
        _listener_sockets.add(self.socket)
        if reuse_port:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.socket.bind(address)
        self.socket.setblocking(False)
        if transport != "udp":
            self.socket.listen(1024)
        self.port = None if is_unix else self.socket.getsockname()[1]
        self.address = address if is_unix else f"{address[0]}:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def read_received(self):
        """Return the text of each datagram or connection since the last call."""
        received = []
        with suppress(BlockingIOError):
            while True:
                if self.transport == "udp":
                    data = self.socket.recv(1024)
                else:
                    with self.socket.accept()[0] as connection:
                        data = connection.recv(1024)
                received.append(data.decode().strip())
        return received


def build_client_commands(output_directory):
    """Return the command of each language's client, by the line that it sends."""
    go_binary = str(output_directory / "client")
    build_command = ["go", "build", "-o", go_binary, CLIENTS_DIRECTORY / "client.go"]
    subprocess.run(build_command, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return {
        "python": [sys.executable, "-IS", str(CLIENTS_DIRECTORY / "client.py")],
        "node": [shutil.which("node"), str(CLIENTS_DIRECTORY / "client.mjs")],
        "go": [go_binary],
        "shell": [shutil.which("bash"), str(CLIENTS_DIRECTORY / "client.sh")],
    }


def run_isolated(command, allow=(), cwd="/"):
    """Return the lines that `command` prints in the sandbox, and the count for each blocked address."""

    async def run_command(sandbox):
        # This process stands for the trial, which would own the sockets that it has inherited.
        for inherited_socket in _listener_sockets:
            inherited_socket.close()
        blocked, resolved = {}, asyncio.Event()
        sandbox.subscribe(BlockedCount, lambda message: blocked.update({message.address: message.count}))
        sandbox.subscribe(AllowedHostsResolved, lambda _: resolved.set())
        sandbox.send(ResolveAllowedHosts())
        await resolved.wait()
        output = await run_actor(sandbox, "worker-1", command, cwd=cwd)
        sandbox.send(RequestBlockedCounts())
        await sandbox.flush()
        return output.splitlines(), blocked

    return run_supervised([NetworkHandler(list(map(parse_endpoint, allow)), str(cwd))], run_command)
