"""A scheduler that ticks at each multiple of PERIOD seconds, at the sink or at TICK_URL."""

import os
import time
from urllib.request import urlopen

PERIOD = int(os.environ["PERIOD"])

while True:
    due_at = (int(time.time()) // PERIOD + 1) * PERIOD
    time.sleep(max(0, due_at - time.time()))
    url = os.environ.get("TICK_URL") or f"{os.environ['QUEUEQUAKE_SINK']}/effect/tick-{due_at}"
    urlopen(url, data=b"").close()
