"""A disk that can lose power or turn slow. docs/power-loss.md explains the method and its limits."""

from queuequake.platform.disk.probe import check_disk_support
from queuequake.platform.disk.simulated_disk import SimulatedDisk

__all__ = ["SimulatedDisk", "check_disk_support"]
