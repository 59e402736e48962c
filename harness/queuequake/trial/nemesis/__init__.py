"""Injecting and healing a case's faults. The faults themselves are in `queuequake.faults`."""
