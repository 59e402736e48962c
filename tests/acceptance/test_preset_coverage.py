"""Whole trials in which a job is stored where a preset could overlook it."""

import sys

import pytest
import yaml
from support import run_cli, run_scenario

pytestmark = pytest.mark.soak

BULLMQ_FLOW = """
import { FlowProducer, Worker } from "bullmq";
import { effect } from "./effect.mjs";
import { produce } from "./produce.mjs";

const options = { connection: { url: process.env.REDIS_URL }, ...JSON.parse(process.env.OPTIONS) };
if (process.argv[2] === "worker") {
  new Worker("child", async (job) => job.data.key, options);
  new Worker("parent", async (job) => effect(Object.values(await job.getChildrenValues())[0]), options);
} else {
  const flows = new FlowProducer(options);
  const createChild = (key) => ({ name: "job", queueName: "child", data: { key } });
  await produce((key) => flows.add({ name: "job", queueName: "parent", children: [createChild(key)] }));
  await flows.close();
}
"""
SQL_HUEY = """
import os
from effect import effect
from huey.contrib.sql_huey import SqlHuey

huey = SqlHuey(database=os.environ["DATABASE_URL"].replace("postgresql:", "psycopg3:"))
apply_effect = huey.task()(effect)

def enqueue_job(key):
    apply_effect(key)
"""
FILL_CACHE = """
import os, redis
client = redis.from_url(os.environ["REDIS_URL"], socket_timeout=None)
client.eval("for i = 1, 300000 do redis.call('HSET', 'session:' .. i, 'user', i) end", 0)
"""


def init_scenario(directory, library):
    assert run_cli("init", library, cwd=directory).exit_code == 0
    scenario = yaml.load((directory / f"{library}.quake.yaml").read_text(), yaml.BaseLoader)
    del scenario["cases"]
    return scenario | {"sink": "plain", "jobs": 3}


def assert_counts(directory, scenario, **expected):
    result = run_scenario(directory, scenario | {"expect": expected})
    assert result.exit_code == 0, result.output
    assert {name: result.case["counts"][name] for name in expected} == expected


def test_rq_runs_a_scheduled_job_whose_status_is_finished(tmp_path):
    scenario = init_scenario(tmp_path, "rq")
    starter = tmp_path / "rq_starter.py"
    source = starter.read_text()
    assert "Retry(max=3)" in source
    starter.write_text(source.replace("Retry(max=3)", "Retry(max=3, interval=10)"))
    fault = {"do": "freeze", "target": "worker", "at": "after-effect", "job": 2, "for": "15m"}
    assert_counts(tmp_path, scenario | {"workers": 2, "faults": [fault]}, applied_twice=1)


@pytest.mark.parametrize(
    ("point", "options", "recover_within", "expected"),
    [
        ("before-effect", "{}", "3s", {"stranded": 1, "lost": 0}),
        ("after-effect", '{"lockDuration": 5000, "stalledInterval": 500}', "30s", {"applied_twice": 1}),
    ],
)
def test_a_bullmq_parent_holds_the_key_in_its_childs_result(
    tmp_path, point, options, recover_within, expected
):
    scenario = init_scenario(tmp_path, "bullmq")
    (tmp_path / "bullmq_starter.mjs").write_text(BULLMQ_FLOW)
    scenario["app"]["env"] = {"OPTIONS": options}
    fault = {"do": "kill", "target": "worker", "at": point, "job": 3}
    assert_counts(tmp_path, scenario | {"faults": [fault], "recover_within": recover_within}, **expected)


def test_sql_huey_is_inspected(tmp_path):
    scenario = init_scenario(tmp_path, "huey")
    (tmp_path / "shop.py").write_text(SQL_HUEY)
    scenario["requires"]["pip"] += ["peewee", "psycopg[binary]"]
    del scenario["redis"]
    app = {"worker": "huey_consumer shop.huey", "enqueue": "shop:enqueue_job", "inspect": "huey"}
    assert_counts(tmp_path, scenario | {"app": app, "postgres": {}}, once=3)


def test_inspecting_a_large_keyspace_expires_no_lock(tmp_path):
    scenario = init_scenario(tmp_path, "bullmq")
    (tmp_path / "fill_cache.py").write_text(FILL_CACHE)
    scenario["app"]["setup"] = f"{sys.executable} fill_cache.py"
    changes = {"redis": {"save": ""}, "workers": 2, "jobs": 4, "work": "3s"}
    assert_counts(tmp_path, scenario | changes, once=4, applied_twice=0)
