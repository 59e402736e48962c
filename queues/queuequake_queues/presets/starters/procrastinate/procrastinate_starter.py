"""A Procrastinate app with one task, and a reaper."""

import functools
import os

from effect import effect
from procrastinate import App, PsycopgConnector

app = App(connector=PsycopgConnector(conninfo=os.environ["DATABASE_URL"]))


@app.task(name="handle")
def handle(key):
    effect(key)


@functools.cache
def connect():
    app.open()


def send(key, delay=None):
    connect()
    handle.configure(schedule_in=delay and {"seconds": delay}).defer(key=key)


if os.environ.get("SETTINGS") != "defaults":
    # Without this, the job of a dead worker stays in `doing` forever.
    @app.periodic(cron="* * * * *")
    @app.task(name="reap")
    async def reap(timestamp):
        for job in await app.job_manager.get_stalled_jobs():
            await app.job_manager.retry_job(job)
