"""`--runtime docker`: each server is a container, made by testcontainers."""

import signal
from collections.abc import Callable
from functools import cached_property
lazy import asyncio
lazy from concurrent.futures import ThreadPoolExecutor

lazy import docker.errors
lazy from docker.models.containers import Container
lazy from testcontainers.core.config import testcontainers_config
lazy from testcontainers.core.container import DockerContainer

from queuequake.errors import Unavailable
from queuequake.platform.runtimes.server_runtime import LOOPBACK, LaunchConfig, ServerRuntime
lazy from queuequake.platform.runtimes import engine

_COMPOSE_HINT = "Leave out `--runtime docker`, or use `docker compose run --rm queuequake ARGS`"
_HTTP_NOT_RUNNING = 409


class DockerRuntime(ServerRuntime):
    preload = ("queuequake.platform.runtimes.engine", "testcontainers.core.container")

    _test_container: DockerContainer | None = None
    _exit_task: asyncio.Task[int] | None = None
    _forwarded_bytes = 0  # Docker resends the log from its start each time

    @classmethod
    def install_dependencies(
        cls, launch_config: LaunchConfig, *, simulate_disk: bool, replicated: bool
    ) -> None:
        if simulate_disk:
            raise Unavailable(f"Docker cannot cut a container's power or slow its disk. {_COMPOSE_HINT}")
        if replicated:
            raise Unavailable(
                f"a replica in a container cannot reach the link that faults act on. {_COMPOSE_HINT}"
            )
        engine.prepare_engine(
            testcontainers_config.hub_image_name_prefix + launch_config.build_container_spec().image
        )

    @property
    def is_running(self) -> bool:
        return self._exit_task is not None and not self._exit_task.done()

    async def start(self) -> None:
        await self._call_engine(self._container.start if self._test_container else self._create_container)
        self._exit_task = asyncio.create_task(
            asyncio.to_thread(self._stream_logs, asyncio.get_running_loop())
        )

    async def wait(self) -> int:
        assert self._exit_task
        return await asyncio.shield(self._exit_task)

    async def send_signal(self, number: int) -> None:
        await self._call_if_running(lambda: self._container.kill(number))

    async def kill(self) -> None:
        # The kernel ends the other processes with the container's first.
        await self.send_signal(signal.SIGKILL)
        if self._exit_task:
            await self.wait()

    async def freeze(self) -> None:
        # `docker pause` needs a cgroup, which a rootless engine may lack.
        await self.send_signal(signal.SIGSTOP)
        await self._signal_other_processes("STOP")

    async def thaw(self) -> None:
        await self._signal_other_processes("CONT")
        await self.send_signal(signal.SIGCONT)

    def get_filesystem_type(self) -> str:
        return "Docker volume"

    def get_client_command(self) -> list[str]:
        return [
            "docker",
            "exec",
            "-it",
            self._container.short_id,
            *self.launch_config.build_container_spec().client_argv,
        ]

    async def close(self) -> None:
        try:
            # Queued after any cancelled call that still runs, such as `_create_container`.
            await self._call_engine(lambda: self._test_container.stop() if self._test_container else None)
            if self._exit_task:
                await asyncio.gather(self._exit_task, return_exceptions=True)
        finally:
            self._executor.shutdown(wait=False)
            await super().close()

    @cached_property
    def _executor(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(max_workers=1)

    @property
    def _container(self) -> Container:
        assert self._test_container
        return self._test_container.get_wrapped_container()

    async def _call_engine(self, function: Callable[[], object]) -> None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._executor, function)
        except engine.ENGINE_ERRORS as error:
            raise Unavailable(f"Docker failed: {getattr(error, 'explanation', error)}") from error

    async def _call_if_running(self, function: Callable[[], object]) -> None:
        def call() -> None:
            try:
                function()
            except docker.errors.APIError as error:
                if error.status_code != _HTTP_NOT_RUNNING:
                    raise

        if self.is_running:
            await self._call_engine(call)

    async def _signal_other_processes(self, name: str) -> None:
        def send() -> None:
            # `kill` fails if the first process is alone, as Redis is.
            result = self._container.exec_run(["sh", "-c", f"kill -{name} -1; true"])
            if result.exit_code:
                raise Unavailable(f"freezing a container needs `sh` in its image: {result.output!r}")

        await self._call_if_running(send)

    def _create_container(self) -> None:
        spec = self.launch_config.build_container_spec()
        # Ryuk would publish a port on every interface, and trials that were forked share its name.
        testcontainers_config.ryuk_disabled = True
        self._test_container = container = DockerContainer(
            spec.image,
            env=spec.env,
            labels=engine.build_container_labels(),
            log_config={"type": "json-file"},
        ).with_command(spec.args)
        # Our own port, since one that Docker picks changes with each restart.
        container.ports[f"{spec.port}/tcp"] = (LOOPBACK, self.port)  # type: ignore[assignment]
        container.start()

    def _stream_logs(self, loop: asyncio.AbstractEventLoop) -> int:
        """Forward the log until the container stops, and return its exit code."""
        try:
            received_bytes = 0
            for data in self._container.logs(stream=True, follow=True):
                received_bytes += len(data)
                if received_bytes > self._forwarded_bytes:
                    loop.call_soon_threadsafe(self.on_output, data[self._forwarded_bytes - received_bytes :])
                    self._forwarded_bytes = received_bytes
            code: int = self._container.wait()["StatusCode"]
        except engine.ENGINE_ERRORS as error:
            raise Unavailable(f"Docker lost track of a container: {error}") from error
        # As a shell does, Docker reports a signal as 128 plus its number.
        return 128 - code if code > 128 else code
