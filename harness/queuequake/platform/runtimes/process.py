"""The default runtime: each server is a child process."""

import os
import re
from pathlib import Path

from queuequake.platform.runtimes.server_runtime import LaunchConfig, ServerRuntime
lazy from queuequake.platform.disk import SimulatedDisk, check_disk_support
lazy from queuequake.platform.processes import Process

_NOBODY = 65534


def get_server_user() -> tuple[int, int] | None:
    """Return the servers' uid and gid under root. PostgreSQL refuses root, and Redis has no password."""
    return (_NOBODY, _NOBODY) if os.geteuid() == 0 else None


class ProcessRuntime(ServerRuntime):
    preload = ("queuequake.platform.processes",)

    _process: Process | None = None
    _disk: SimulatedDisk | None = None

    @classmethod
    def install_dependencies(
        cls, launch_config: LaunchConfig, *, simulate_disk: bool, replicated: bool
    ) -> None:
        launch_config.install()
        if simulate_disk:
            check_disk_support()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.is_alive

    async def start(self) -> None:
        spec = self.launch_config.build_process_spec(self.port)
        if self._process is None:
            self._create_data_directory()
            if self.simulate_disk:
                self._disk = SimulatedDisk(
                    self.directory,
                    self.directory.with_suffix(".durable"),
                    append_only=spec.append_only_files,
                )
                await self._disk.sync()
        for name in spec.stale_files:
            (self.directory / name).unlink(missing_ok=True)
        spawn = self._disk.spawn if self._disk else Process
        # None of the caller's variables: those of PostgreSQL would change the server.
        env = {"PATH": os.defpath, "LC_ALL": "C", **spec.env}
        keep_fds, before_exec = self.prepare_entry()
        self._process = spawn(
            spec.argv,
            env=env,
            output=self.on_output,
            cwd=self.directory,
            user=get_server_user(),
            keep_fds=keep_fds,
            before_exec=before_exec,
        )

    async def wait(self) -> int:
        assert self._process
        return await self._process.wait()

    async def send_signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    async def kill(self) -> None:
        if self._process:
            await self._process.kill()

    async def freeze(self) -> None:
        if self._process:
            self._process.freeze()

    async def thaw(self) -> None:
        if self._process:
            self._process.thaw()

    def get_filesystem_type(self) -> str:
        directory = self.directory.resolve()
        types = {}
        for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
            _, mount_point, filesystem_type, *_ = line.split(" ")
            types[re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), mount_point)] = filesystem_type
        return next(
            (types[str(path)] for path in (directory, *directory.parents) if str(path) in types), "unknown"
        )

    def get_client_command(self) -> list[str]:
        # Under Compose the user is outside the container, and this loopback is inside.
        container = os.environ.get("QUEUEQUAKE_CONTAINER")
        return [
            *(["docker", "exec", "-it", container] if container else []),
            *self.launch_config.build_process_spec(self.port).client_argv,
        ]

    def discard_if_damaged(self) -> bool:
        return self.launch_config.discard_if_damaged()

    @property
    def delayed_fsync_count(self) -> int:
        return self._disk.delayed_fsync_count if self._disk else 0

    async def sync(self) -> None:
        assert self._disk
        await self._disk.sync()

    async def cut_power(self) -> None:
        assert self._disk
        await self._disk.cut_power()

    def set_flush_delay(self, delay: float) -> None:
        assert self._disk
        self._disk.set_flush_delay(delay)

    async def close(self) -> None:
        await self.kill()
        if self._disk:
            self._disk.close()
        await super().close()

    def _create_data_directory(self) -> None:
        owner = get_server_user()
        for name, content in [("", None), *self.launch_config.get_initial_files()]:
            # Strings and bare descriptors, because each PostgreSQL trial writes hundreds of files.
            path = f"{self.directory}/{name}"
            if content is None:
                os.mkdir(path, 0o700)  # noqa: PTH102
            else:
                fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                try:
                    unwritten = memoryview(content)
                    while unwritten:
                        unwritten = unwritten[os.write(fd, unwritten) :]
                finally:
                    os.close(fd)
            if owner:
                os.chown(path, *owner)
