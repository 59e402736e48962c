"""The huey starter, which here puts an interrupted task back."""

from huey.signals import SIGNAL_INTERRUPTED
from huey_starter import huey


@huey.signal(SIGNAL_INTERRUPTED)
def requeue(signal, task):
    huey.enqueue(task)
