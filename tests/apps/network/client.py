"""Sends a line to each TRANSPORT=ADDRESS argument, and prints whether that worked."""

import socket
import sys

for argument in sys.argv[1:]:
    transport, address = argument.split("=")
    host, _, port = address.rpartition(":")
    family = socket.AF_UNIX if transport == "unix" else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM) as client:
            client.connect(address if transport == "unix" else (host, int(port)))
            client.send(b"python\n")
        print("sent")
    except OSError as error:
        print("refused" if isinstance(error, ConnectionRefusedError) else error)
