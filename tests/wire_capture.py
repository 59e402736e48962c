"""Records the traffic between a client and a store, and decodes it with a codec."""

import asyncio
import multiprocessing
import select
import socket
import threading
from contextlib import contextmanager
from itertools import count

from store_fixtures import open_store, run_in_trial_process


def decode_conversation(codec, conversation, sizes=None):
    """The requests, and the exchanges in the order of their replies. `sizes` splits the bytes into chunks."""
    exchanges = {"requests": [], "replies": []}
    for side, data in conversation:
        position = 0
        while position < len(data):
            chunk = data[position : position + (next(sizes) if sizes else len(data))]
            position += len(chunk)
            for offset, exchange in getattr(codec, f"feed_{side}")(chunk):
                assert 0 <= offset < len(chunk)
                exchanges[side].append(exchange)
    return exchanges["requests"], exchanges["replies"]


def summarize_exchanges(exchanges):
    return [(exchange.text, exchange.shape, exchange.reply) for exchange in exchanges]


def decode_exchanges(make_codec, conversation):
    """The exchanges of a finished conversation: all answered, and the same for any chunk sizes."""
    requests, replies = decode_conversation(make_codec(), conversation)
    assert requests == replies
    for sizes in ((1 for _ in count()), (1 + n * n % 37 for n in count())):
        assert summarize_exchanges(
            decode_conversation(make_codec(), conversation, sizes)[1]
        ) == summarize_exchanges(replies)
    return replies


@contextmanager
def serve_store(name):
    """Run a fresh store in a child process. Yields its port and environment variables."""
    context = multiprocessing.get_context("fork")
    parent_pipe, child_pipe = context.Pipe()

    @run_in_trial_process
    async def serve():
        async with open_store(name) as store:
            child_pipe.send((store.port, store.build_environment(store.port)))
            await asyncio.to_thread(child_pipe.recv)

    server_process = context.Process(target=serve)
    server_process.start()
    child_pipe.close()
    try:
        yield parent_pipe.recv()
    finally:
        parent_pipe.send("done")
        server_process.join()


@contextmanager
def record_connection(port):
    """Relay one connection to a loopback port. Gives the port to connect to, and the conversation."""
    conversation = []

    def relay():
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
            routes = {client: ("requests", server), server: ("replies", client)}
            for end in routes:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select(list(routes), [], [])[0][0]).recv(65536):
                side, sink = routes[source]
                conversation.append((side, data))
                sink.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        yield listener.getsockname()[1], conversation
        thread.join()
