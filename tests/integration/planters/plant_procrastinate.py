import asyncio
import os

import psycopg
from planting import job, record_job
from procrastinate import App, PsycopgConnector, RetryStrategy

URL = os.environ["DATABASE_URL"]


async def plant(name, **connection):
    app = App(connector=PsycopgConnector(conninfo=URL, kwargs=connection))
    task = app.task(name="job")(job)
    retried = app.task(name="retried", retry=RetryStrategy(wait=600))(job)
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await task.defer_async(key=record_job(f"{name}-succeeded", "finished"))
        await task.defer_async(key=record_job(f"{name}-failed", "dead"), fail=True)
        await retried.defer_async(key=record_job(f"{name}-retried", "delayed"), fail=True)
        await app.run_worker_async(wait=False, install_signal_handlers=False)
        await task.defer_async(key=record_job(f"{name}-doing", "running"))
        await app.job_manager.fetch_job(None, await app.job_manager.register_worker())
        cancelled = await task.defer_async(key=record_job(f"{name}-cancelled", "dead"))
        await app.job_manager.cancel_job_by_id_async(cancelled)
        await task.configure(queue="other").defer_async(order={"lines": [record_job(f"{name}-nested")]})
        await task.configure(schedule_in={"hours": 1}).defer_async(key=record_job(f"{name}-later", "delayed"))


with psycopg.connect(URL, autocommit=True) as admin:
    admin.execute('CREATE SCHEMA "Odd ""schema"" %s {}"')
    admin.execute("CREATE DATABASE elsewhere")
asyncio.run(plant("public"))
asyncio.run(plant("schema", options=r'-c search_path="Odd\ ""schema""\ %s\ {}"'))
asyncio.run(plant("database", dbname="elsewhere"))
