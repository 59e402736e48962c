"""Each planter uses a real library to create jobs in every state, and prints `KEY STATE` for each."""

import os


def record_job(key, state="ready"):
    print(key, state, flush=True)
    return key


def get_redis_url(database=0):
    return f"{os.environ['REDIS_URL'].rpartition('/')[0]}/{database}"


def job(*args, **kwargs):
    if kwargs.get("fail"):
        raise ValueError("as planned")


def reverse_text(text):
    """A task whose result is a key that its arguments do not contain."""
    return text[::-1]
