import queuequake

result = queuequake.run(
    {"queue": "redis-list", "faults": [{"do": "kill", "target": "worker", "at": "before-effect"}]},
    overrides={"jobs": 50},
)
case = result.cases[0]
assert (result.status, case.guarantee, case.counts["lost"]) == ("fail", "broken", 1)
