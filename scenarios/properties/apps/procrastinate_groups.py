"""A Procrastinate task that is retried after 30 seconds."""

import functools
import os

from effect import effect
from procrastinate import App, PsycopgConnector, RetryStrategy

app = App(connector=PsycopgConnector(conninfo=os.environ["DATABASE_URL"]))


@app.task(name="handle", retry=RetryStrategy(max_attempts=3, wait=30))
def handle_job(key):
    effect(key)


@functools.cache
def open_app():
    app.open()


def send(key, group=None):
    open_app()
    handle_job.configure(lock=group if os.environ.get("LOCK_GROUPS") else None).defer(key=key)
