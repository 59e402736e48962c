"""The inspector. It starts quickly, so that it sees the first canary while the sink holds it."""

import os
import re
import socket

with socket.create_connection(("127.0.0.1", int(os.environ["REDIS_PORT"]))) as connection:
    connection.sendall(b"ZUNION 2 payments fulfilment\r\nQUIT\r\n")
    for order_id in re.findall(r"^[0-9]+", connection.makefile().read(), re.MULTILINE):
        print(order_id, "ready")
