"""One trial, in a process of its own. Start at `run.py`; docs/architecture.md lists the subsystems."""
