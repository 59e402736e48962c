"""A Django task, and two ways to enqueue it from inside a transaction."""

import django
from django.db import transaction
from django.tasks import task
from effect import effect

django.setup()


@task
def handle(key):
    effect(key)


@transaction.atomic
def at_once(key, rollback=False):
    handle.enqueue(key)
    transaction.set_rollback(rollback)


@transaction.atomic
def on_commit(key, rollback=False):
    transaction.on_commit(lambda: handle.enqueue(key))
    transaction.set_rollback(rollback)
