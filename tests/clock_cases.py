"""Cases whose verdict the virtual clock must not change. benchmarks/trust.py repeats them."""

from support import build_minimal_app


def make_heartbeat_case(lease, defects="", env=None, **keys):
    """Return a case of tests/apps/heartbeat_app.py, with `lease` in seconds."""
    app = build_minimal_app("heartbeat_app.py", {"LEASE": str(lease), "DEFECTS": defects} | (env or {}))
    return {"app": app, "redis": {}, "sink": "plain", "jobs": 1} | keys


def make_live_job_case(lease):
    """One worker runs a job for three leases, while another would take it if its lease expired."""
    return make_heartbeat_case(lease, clock="virtual", workers=2, work=f"{3 * lease:g}s", observe=f"{lease}s")


def make_claim_race_case(clock):
    return make_heartbeat_case(0.05, "claim-race", clock=clock, workers=3, jobs=60, observe="100ms")
