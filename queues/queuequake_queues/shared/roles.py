"""Entry points of a reference queue's processes."""

import json
import signal
import sys
import threading
import time
from typing import Any

import queuequake
from msgspec.structs import replace

from queuequake_queues.shared.definition import QueueDefinition
from queuequake_queues.shared.steps import Order, Rejected, Steps
from queuequake_queues.shared.worker import Worker, recover_from_store_errors


def run_worker(definition: QueueDefinition) -> None:
    Worker(definition.create_steps()).run()


def run_producer(definition: QueueDefinition) -> None:
    options = replace(
        definition.options, timeout=definition.options.enqueue_timeout or definition.options.timeout
    )
    steps = QueueDefinition(options, definition.parts).create_steps()
    for line in sys.stdin:
        key, _, details = line.strip().partition(" ")
        order = Order(key, **json.loads(details)) if details else Order(key)
        print(enqueue_order(steps, order), key, flush=True)


def enqueue_order(steps: Steps[Any], order: Order) -> str:
    queuequake.point("before-enqueue", order.key)
    try:
        steps.enqueue(order)
    except steps.errors as error:
        steps.handle_store_error(error)
        return "fail" if isinstance(error, Rejected) else "unknown"
    queuequake.point("after-enqueue", order.key)
    return "ok"


def run_relay(definition: QueueDefinition) -> None:
    """Repeat the queue's `relay` step, which returns whether it processed any rows."""
    steps: Any = definition.create_steps()
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    while not stopping.is_set():
        with recover_from_store_errors(steps):
            if not steps.relay():
                time.sleep(definition.options.poll)


def run_step(definition: QueueDefinition, step: str) -> None:
    steps = definition.create_steps()
    getattr(steps, step)()
    steps.close()


def print_step_rows(definition: QueueDefinition, step: str) -> None:
    """Print a line for each row that the method named `step` returns."""
    steps = definition.create_steps()
    sys.stdout.writelines(" ".join(map(str, row)) + "\n" for row in getattr(steps, step)())
    sys.stdout.flush()
    steps.close()
