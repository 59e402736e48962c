"""A named slot, such as `worker-1`, whose process is restarted when it exits."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from queuequake.history.events import ActorExited, ActorStarted
from queuequake.platform.ports import reserve_port
from queuequake.platform.processes import OutputCallback, Process
from queuequake.stores.wire import Exchange
from queuequake.trial.actor_spec import ActorSpec
from queuequake.trial.actors.traffic import ActorTraffic, TrafficMonitor
from queuequake.trial.commands.runner import CommandRunner, build_entry_point
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.holdings import Holdings, QueueBehaviour
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob
from queuequake.trial.proxy.link import Link, Proxy
from queuequake.trial.sink.server import SinkServer
from queuequake.trial.stores import StoreGroup

_MIN_BACKOFF, _MAX_BACKOFF = 0.02, 300.0
_CRASH_LOOP_SECONDS = 1.0


@dataclass(frozen=True, kw_only=True)
class ActorServices:
    """What every actor is built from."""

    context: TrialContext
    jobs: JobRegistry
    runner: CommandRunner
    sink: SinkServer
    monitor: TrafficMonitor
    behaviour: QueueBehaviour
    provider_ports: Collection[int] = ()


class Actor:
    def __init__(self, services: ActorServices, spec: ActorSpec) -> None:
        self._context = services.context
        self._jobs = services.jobs
        self._runner = services.runner
        self._sink = services.sink
        self.name = name = spec.name
        self.role = role = spec.role
        self.command = spec.command
        self.process_name = spec.process_name
        self.listen_port = reserve_port(services.provider_ports) if spec.process_name else None
        self.overrides: dict[str, str | None] = {}  # variables that a deploy has added
        self.job: TrackedJob | None = None  # whose enqueue is open
        self.log = self._context.get_log(name)
        self.holdings = Holdings(services.jobs, services.behaviour, role)
        self.traffic = ActorTraffic(self._context, services.monitor, name, role, self.holdings)
        self.links: list[Link] = []
        self.process: Process | None = None
        self.is_exit_expected = False  # a fault is ending the process
        self.start_count = 0
        self.failure_count = 0  # exits that no fault caused
        self.last_exit_code = 0
        self.permanent_fault_count = 0
        self._disable_count = 1  # one for each fault that keeps it down, and one until its first start
        self._freeze_count = 0
        self._backoff = 0.0
        self._started_at = 0.0

    async def open_links(self, proxy: Proxy, stores: StoreGroup) -> None:
        for name, controller in stores.items():
            link = await proxy.open_link(
                self.name,
                partial(getattr, controller.store, "port"),
                store_name=name,
                create_codec=controller.store.create_codec,
                observer=self.traffic,
            )
            link.database_indexes = controller.database_indexes
            self.links.append(link)

    @property
    def is_alive(self) -> bool:
        return self.process is not None

    @property
    def is_frozen(self) -> bool:
        return self._freeze_count > 0

    @property
    def is_enabled(self) -> bool:
        """Whether it runs, or is about to be restarted."""
        return not self._disable_count

    @property
    def is_cut_off(self) -> bool:
        """Whether a fault keeps it from the store altogether."""
        return not self.is_enabled or self.is_frozen or any(None in link.partitions for link in self.links)

    def list_pending_requests(self) -> dict[Exchange, float]:
        connections = (connection for link in self.links for connection in link.connections)
        return {request: t for each in connections for request, t in each.pending_requests.items()}

    def list_held_jobs(self) -> list[TrackedJob]:
        observed = self.holdings.list_observed(self._context.clock.now())
        if observed or not self.role.consumes:
            return observed
        return self.holdings.infer_fetched(self.list_pending_requests())

    def disable(self) -> None:
        """Do not restart it until `enable`. Its next exit counts as caused by a fault."""
        self._disable_count += 1
        self.is_exit_expected = self.is_alive

    def enable(self) -> None:
        self._disable_count -= 1
        self._start_process()

    async def kill(self) -> None:
        if process := self.process:
            self.is_exit_expected = True
            await process.kill()

    def freeze(self) -> None:
        self._freeze_count += 1
        for link in self.links:
            link.is_client_frozen = True
        if self.process:
            self.process.freeze()

    def thaw(self) -> None:
        self._freeze_count -= 1
        if self.is_frozen:
            return
        if self.process:
            self.process.thaw()
        for link in self.links:
            link.thaw_client()
        self._start_process()
        self._context.clock.notify_waiters()

    def stop_permanently(self) -> None:
        """Freeze it at the end of the trial. Its exit is then not recorded."""
        self.disable()
        if self.process:
            self.process.on_exit = None
            self.process.freeze()

    def create_stdout_reader(self) -> OutputCallback | None:
        """Return what reads a new process's stdout, if that is more than log output."""
        return None

    def _start_process(self) -> None:
        if self.is_alive or self._disable_count or self.is_frozen:
            return
        stdout = self.create_stdout_reader()
        self.process = self._runner.start_process(
            self.name,
            build_entry_point(self.command),
            actor=self,
            ports={link.store_name: link.port for link in self.links},
            listen_port=self.listen_port,
            overrides=self.overrides,
            stdout=stdout,
            stdin=stdout is not None,
        )
        self.process.on_exit = self.handle_exit
        self.traffic.on_process_start()
        self._started_at = self._context.clock.now()
        self.start_count += 1
        self._context.record_event(
            ActorStarted(self._started_at, self.name, self.role.name if self.process_name else None)
        )
        self._context.invalidate_snapshot()

    def handle_exit(self, code: int) -> None:
        context, is_failure = self._context, not self.is_exit_expected
        now = context.clock.now()
        self.process, self.is_exit_expected, self.last_exit_code = None, False, code
        self.failure_count += is_failure
        context.record_event(ActorExited(now, self.name, code, is_failure))
        self.traffic.on_process_exit()
        self._sink.disconnect_actor(self)
        self.holdings.clear()
        for link in self.links:
            for connection in link.list_connections():
                connection.drop_held_data()
        # A process that dies as it starts must not take the processor from the others.
        if is_failure and (context.clock.virtual or now - self._started_at < _CRASH_LOOP_SECONDS):
            # Each start costs real time, so on the virtual clock they become rarer as the loop goes on.
            loop_seconds = self._jobs.idle_seconds if context.clock.virtual and self._jobs.is_recording else 0
            limit = min(max(_CRASH_LOOP_SECONDS, loop_seconds / 8), _MAX_BACKOFF)
            self._backoff = min(2 * self._backoff or _MIN_BACKOFF, limit)
        else:
            self._backoff = 0
        asyncio.get_running_loop().call_later(self._backoff, self._start_process)
        context.invalidate_snapshot()
