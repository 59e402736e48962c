# my_queue/__init__.py
from queuequake.extend import Queue
from queuequake_queues import postgres

QUEUE = Queue(
    about="The postgres queue, acking before the effect.",
    options=postgres.Options,
    program=lambda options: postgres.program(options, "my_queue.ack_first:AckFirst"),
)
