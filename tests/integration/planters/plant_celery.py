import datetime
import os
import tempfile
import uuid
from pathlib import Path

from celery import Celery, chain, chord
from celery.app.task import Context
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pgmq import install_pgmq_from_sql
from planting import get_redis_url, record_job

URL = get_redis_url()
# These variables would override each app's `broker` and `backend`.
for variable in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[variable]


def claim_job(app, queue):
    return app.connection().SimpleQueue(queue).get(timeout=5)


def sign_with_new_certificate(app, directory):
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string("CN=planter")
    now = datetime.datetime.now(datetime.UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(1))
    pem = serialization.Encoding.PEM
    (directory / "cert.pem").write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    (directory / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    app.conf.update(task_serializer="auth", accept_content=["auth"])
    app.setup_security(
        key=str(directory / "key"), cert=str(directory / "cert.pem"), store=str(directory / "*.pem")
    )


app = Celery(broker=URL)
app.send_task("t", [record_job("plain")])
app.send_task("t", kwargs={"order": {"lines": [{"sku": record_job("nested")}]}}, queue="other")
app.send_task("t", [record_job("urgent")], priority=6)
app.send_task("t", [uuid.UUID(record_job(str(uuid.uuid4())))])
app.send_task("t", [uuid.UUID(record_job(str(uuid.uuid4())))], serializer="pickle")
app.send_task("t", [int(record_job("70001"))])
for serializer in ("json", "pickle", "msgpack", "yaml"):
    for compression in (None, "gzip", "bzip2", "lzma", "zstd"):
        key = record_job(f"{serializer}-{compression}")
        app.send_task("t", [{"key": key}], serializer=serializer, compression=compression)
chain(app.signature("t", [record_job("first")]), app.signature("t", [record_job("second")])).delay()
for serializer in ("json", "pickle"):
    old = Celery(broker=URL)
    old.conf.task_protocol = 1
    old.send_task("t", [record_job(f"protocol-1-{serializer}")], serializer=serializer)

app.send_task("t", [record_job("claimed", "running")], queue="claimed")
app.send_task("t", [record_job("counting-down", "delayed")], queue="later", countdown=600)
app.send_task("t", [record_job("acked", "finished")], queue="acked")
held = [claim_job(app, "claimed"), claim_job(app, "later")]
claim_job(app, "acked").ack()

elsewhere = Celery(broker=get_redis_url(7))
elsewhere.conf.broker_transport_options = {"global_keyprefix": "{shop}:", "unacked_key": "open", "sep": "|"}
elsewhere.send_task("t", [record_job("prefixed")], priority=3)
elsewhere.send_task("t", [record_job("prefixed-claimed", "running")], queue="claimed")
held.append(claim_job(elsewhere, "claimed"))

results = Celery(broker=URL, backend=URL)
results.conf.result_extended = True
results.backend.mark_as_failure(
    "a", ValueError(), request=Context(task="t", args=[record_job("failed", "dead")])
)
results.backend.mark_as_done("b", None, request=Context(task="t", args=[record_job("succeeded", "finished")]))

SQLALCHEMY_URL = os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
BACKENDS = {
    "redis": (get_redis_url(8), {}),
    "yaml": (URL, {"result_serializer": "yaml", "result_accept_content": ["yaml"]}),
    "pickle": (URL, {"result_serializer": "pickle", "result_accept_content": ["pickle"]}),
    "compressed": (URL, {"result_compression": "bzip2"}),
    "unordered": (URL, {"result_backend_transport_options": {"result_chord_ordered": False}}),
    "database": (f"db+{SQLALCHEMY_URL}", {}),
    "database-yaml": (
        f"db+{SQLALCHEMY_URL}",
        {"result_serializer": "yaml", "result_accept_content": ["yaml"]},
    ),
}


def complete_task(app, queue, result):
    """Do what a worker does when the next task of `queue` returns `result`."""
    message = claim_job(app, queue)
    app.backend.mark_as_done(message.headers["id"], result, Context(message.headers | message.decode()[2]))
    message.ack()


for name, (backend_url, settings) in BACKENDS.items():
    backed = Celery(broker=URL, backend=backend_url, result_extended=True, **settings)
    request = Context(task="t", args=[record_job(f"{name}-failed", "dead")])
    backed.backend.mark_as_failure(f"{name}-failure-id", ValueError(), request=request)
    # Fan-in: the key is only in the result of a task in a chord's header.
    for state in ("delayed", "finished"):
        queue = f"{name}-{state}"
        callback = backed.signature("t", queue=f"{queue}-callback")
        header = [backed.signature("t", queue=queue), backed.signature("t", queue=queue)]
        chord(header, callback, app=backed).delay()
        complete_task(backed, queue, record_job(f"{name}-result-{state}", state))
        if state == "finished":
            complete_task(backed, queue, None)
            claim_job(backed, f"{queue}-callback").ack()

# The unfinished task of the header is the first of a chain, and only the last one refers to the chord.
step = results.signature("t", queue="chained")
chord([step.clone(), step.clone() | step.clone()], step.clone(), app=results).delay()
complete_task(results, "chained", record_job("result-beside-chain", "delayed"))

sqlalchemy = Celery(broker=f"sqla+{SQLALCHEMY_URL}")
sqlalchemy.send_task("t", [record_job("sqlalchemy")])
sqlalchemy.send_task("t", [record_job("sqlalchemy-delivered", "gone")], queue="claimed")
held.append(claim_job(sqlalchemy, "claimed"))

install_pgmq_from_sql(conn_string=os.environ["DATABASE_URL"])
pgmq = Celery(broker=os.environ["DATABASE_URL"].replace("postgresql:", "pgmq:"))
pgmq.conf.broker_transport_options = {"init_extension": False}
pgmq.send_task("t", [record_job("pgmq")])
pgmq.send_task("t", [record_job("pgmq-claimed", "running")], queue="claimed")
pgmq.send_task("t", [record_job("pgmq-acked", "finished")], queue="acked")
held.append(claim_job(pgmq, "claimed"))
claim_job(pgmq, "acked").ack()

with tempfile.TemporaryDirectory() as directory:
    signed = Celery(broker=URL)
    sign_with_new_certificate(signed, Path(directory))
    signed.send_task("t", [record_job("signed")])

# A clean exit would put the claimed messages back.
os._exit(0)
