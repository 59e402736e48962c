"""A shop that knows nothing of the harness: an order is charged, posted to a ledger, and mailed.

Each step is a task on a Redis sorted set, scored by when it is due. DEFECTS switches bugs on.
"""

import http.server
import json
import os
import smtplib
import sys
import threading
import time
import urllib.request
from email.message import EmailMessage

import redis

DEFECTS = os.environ.get("DEFECTS", "").split()
CHARGE_URL = os.environ.get("CHARGE_URL", "http://127.0.0.1:28081/v1/charges")
VISIBILITY_TIMEOUT, RETRY_DELAY, PROVIDER_TIMEOUT = 900, 180, 60
# Moves the first due task into the future, and returns it.
CLAIM = """
local task = redis.call('ZRANGEBYSCORE', KEYS[1], 0, ARGV[1], 'LIMIT', 0, 1)[1]
if task then redis.call('ZADD', KEYS[1], ARGV[2], task) end
return task"""
store = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True, socket_timeout=None)


def execute_sql(statement, *values):
    if os.environ["PGPORT"] == "1":
        return
    import psycopg

    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        connection.execute(statement, values or None)


def enqueue_task(queue, order_id):
    store.pipeline().zadd(queue, {order_id: time.time()}).rpush(f"{queue}:wake", 1).execute()


def charge_order(order_id):
    headers = {} if "no-idempotency-key" in DEFECTS else {"Idempotency-Key": f"order-{order_id}"}
    body = json.dumps({"metadata": {"order_id": int(order_id)}, "amount": 1999}).encode()
    if "no-order-id-3" in DEFECTS and str(order_id) == "3":
        body = b"{}"
    request = urllib.request.Request(CHARGE_URL, body, headers)
    with urllib.request.urlopen(request, timeout=PROVIDER_TIMEOUT) as response:
        assert json.load(response)["id"] == "ch_1"


def process_payment(order_id):
    charge_order(order_id)
    enqueue_task("fulfilment", order_id)


def fulfil_order(order_id):
    if "abandon-3" in DEFECTS and order_id == "3":
        return
    amount = 1 if "unbalanced-3" in DEFECTS and order_id == "3" else 0
    conflict = "" if "no-unique-ledger" in DEFECTS else " ON CONFLICT DO NOTHING"
    execute_sql("INSERT INTO ledger VALUES (%s, %s)" + conflict, order_id, amount)
    if "no-providers" in DEFECTS:
        return
    if "calls-sink" in DEFECTS:
        import queuequake

        queuequake.effect(order_id, name="label")
    message = EmailMessage()
    message["From"], message["To"] = "shop@example.test", store.get(f"email:{order_id}")
    message["Subject"] = f"Re\u00e7u {order_id}"
    with smtplib.SMTP("127.0.0.1", 28025, local_hostname="shop") as server:
        if os.environ.get("MAIL_PASSWORD"):
            import ssl

            server.starttls(context=ssl.create_default_context())
            server.login("shop", os.environ["MAIL_PASSWORD"])
        server.send_message(message)


def charge_again_after_counting_ticks():
    while not store.exists("email:2"):
        time.sleep(1)
    for _ in range(1500):
        time.sleep(0.01)
    charge_order(2)


def run_worker(queue, handle_task):
    while True:
        now = time.time()
        if not (order_id := store.eval(CLAIM, 1, queue, now, now + VISIBILITY_TIMEOUT)):
            store.blpop(f"{queue}:wake", 100)
            continue
        if "early-ack" in DEFECTS:
            store.zrem(queue, order_id)
        try:
            handle_task(order_id)
        except OSError as error:
            print(error)
            store.zadd(queue, {order_id: time.time() + RETRY_DELAY})
        else:
            store.zrem(queue, order_id)


class OrderHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/orders" or order["amount"] != 1999:
            return self.send_error(404, "no such endpoint")
        order_id = store.incr("orders")
        store.set(f"email:{order_id}", order["email"])
        if "charge-in-request" in DEFECTS:
            process_payment(9000 if "other-order-3" in DEFECTS and order_id == 3 else order_id)
        else:
            enqueue_task("fulfilment" if "no-providers" in DEFECTS else "payments", order_id)
        self.send_response(409 if "reject-3" in DEFECTS and order_id == 3 else 201)
        self.end_headers()
        return self.wfile.write(json.dumps({"order": {"id": order_id}}).encode())


def serve_orders():
    http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), OrderHandler).serve_forever(1000)


def main(command):
    if command == "migrate":
        unique = "" if "no-unique-ledger" in DEFECTS else " UNIQUE"
        execute_sql(f"CREATE TABLE ledger (order_id integer{unique}, balance integer)")
    elif command == "reconciler":
        charge_again_after_counting_ticks()
        threading.Event().wait()
    else:
        programs = {
            "web": serve_orders,
            "payments": lambda: run_worker("payments", process_payment),
            "worker": lambda: run_worker("fulfilment", fulfil_order),
        }
        for name in programs if command == "all" else [command]:
            threading.Thread(target=programs[name]).start()


main(sys.argv[1])
