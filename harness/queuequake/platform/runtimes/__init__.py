"""Where servers run."""

from queuequake.platform.runtimes.docker import DockerRuntime
from queuequake.platform.runtimes.process import ProcessRuntime
from queuequake.platform.runtimes.server_runtime import ServerRuntime

RUNTIMES: dict[str, type[ServerRuntime]] = {"process": ProcessRuntime, "docker": DockerRuntime}
