"""A Celery app with a task that runs every PERIOD_MINUTES."""

import os
import time

from celery import Celery
from celery.schedules import crontab
from effect import effect
from redis import Redis

PERIOD_MINUTES = int(os.environ.get("PERIOD_MINUTES", "2"))
app = Celery("celery_beat", broker=os.environ["REDIS_URL"])
app.conf.beat_schedule = {
    "report": {"task": "celery_beat.send_report", "schedule": crontab(minute=f"*/{PERIOD_MINUTES}")}
}


@app.task
def send_report():
    key = f"tick-{int(time.time() // (60 * PERIOD_MINUTES))}"
    if not os.environ.get("CLAIM_TICKS") or Redis.from_url(app.conf.broker_url).set(
        key, 1, nx=True, ex=86400
    ):
        effect(key)


@app.task
def handle_job(key):
    effect(key)


def send(key):
    handle_job.delay(key)
