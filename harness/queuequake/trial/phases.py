"""A trial's subsystems, wired together, and its phases in order."""

import logging
from pathlib import Path
from random import Random

from queuequake.extend import Preset
from queuequake.history.events import LoadStarted, VariablesReplaced
from queuequake.platform.logs import ProcessLog
from queuequake.platform.sandbox.client import Sandbox
from queuequake.stores.store import Store, StoreContext
from queuequake.trial.actors.actor import ActorServices
from queuequake.trial.actors.group import ActorGroup
from queuequake.trial.actors.traffic import TrafficMonitor
from queuequake.trial.canaries.calibration import Calibration, CanaryError
from queuequake.trial.canaries.liveness import LivenessCheck
from queuequake.trial.commands.environment import EnvironmentBuilder
from queuequake.trial.commands.isolation import Isolation
from queuequake.trial.commands.runner import CommandError, CommandRunner
from queuequake.trial.context import TrialContext
from queuequake.trial.inspection.inspector import Inspector
from queuequake.trial.jobs.holdings import QueueBehaviour
from queuequake.trial.jobs.registry import JobRegistry
from queuequake.trial.nemesis.environment import FaultEnvironment
from queuequake.trial.nemesis.scheduler import Nemesis
from queuequake.trial.providers.group import ProviderGroup
from queuequake.trial.proxy.link import Proxy
from queuequake.trial.sink.deliveries import DeliveryHandler
from queuequake.trial.sink.server import SinkServer
from queuequake.trial.spec import TrialSpec
from queuequake.trial.stores import StoreGroup
from queuequake.trial.termination.decision import Timeouts
from queuequake.trial.termination.tracker import ActivityTracker
from queuequake.trial.termination.waiter import TerminationWaiter
from queuequake.trial.triggers import TriggerBus
from queuequake.trial.virtual_time import VirtualTime
from queuequake.trial.workload import Workload

logger = logging.getLogger(__name__)

_SETUP_TIMEOUT = 600.0  # migrations may take a while
_MISSING_LIBRARY_MESSAGES = (
    "not found",
    "No module named",
    "Cannot find",
    "no required module",
    "cannot load such",
)


class TrialPhases:
    def __init__(
        self, context: TrialContext, spec: TrialSpec, directory: Path, sandbox: Sandbox | None
    ) -> None:
        """`directory` is the trial's temporary directory."""
        self._context = context
        self._setup = setup = spec.setup
        self._directory = directory
        case, program = setup.case, setup.program
        jobs = self._jobs = JobRegistry(context.clock, context.record_event, case.served_effects)
        virtual_time = self.virtual_time = VirtualTime(context, jobs, setup.clock, sandbox)
        triggers, behaviour = TriggerBus(), QueueBehaviour(has_inspector=bool(program.inspect))
        stores = self.stores = StoreGroup(context, setup.stores)
        self._proxy = Proxy(
            context, triggers, {fault.link_filter for fault in setup.faults if fault.link_filter}
        )
        deliveries = DeliveryHandler(context, jobs, triggers, case)
        sink = self._sink = SinkServer(context, deliveries, jobs.key_prefix)
        providers = self._providers = ProviderGroup(context, jobs, sink, case, directory / "tmp")
        self.isolation = Isolation(context, sandbox, is_required=setup.is_isolated)
        self._environment = EnvironmentBuilder(
            caller_variables=spec.environment,
            requirement_variables=spec.requirements,
            overrides=program.env,
            temporary_directory=directory / "tmp",
            points=[fault.spec.at for fault in setup.faults if fault.spec.at],
            provider_hosts=[address.host for address in providers.addresses],
        )
        runner = self._runner = CommandRunner(
            context, stores, sink, self.isolation, self._environment, program.cwd
        )
        monitor = self.monitor = TrafficMonitor(
            virtual_time, records_exchanges=setup.record_wire, tracks_jobs=bool(setup.faults)
        )
        services = ActorServices(
            context=context,
            jobs=jobs,
            runner=runner,
            sink=sink,
            monitor=monitor,
            behaviour=behaviour,
            provider_ports=[address.endpoint.port for address in providers.addresses],
        )
        actors = self.actors = ActorGroup(services, setup.actors)
        inspector = Inspector(jobs, runner, program, case, directory / "refs")
        self._workload = Workload(context, jobs, triggers, stores, actors.producers, case)
        fault_environment = FaultEnvironment(
            context=context,
            jobs=jobs,
            behaviour=behaviour,
            triggers=triggers,
            actors=actors,
            stores=stores,
            proxy=self._proxy,
            sink=sink,
            runner=runner,
            virtual_time=virtual_time,
            actions=program.actions,
        )
        random = Random(f"{spec.seed}/{setup.scenario}/{setup.name}/{spec.number}")
        self._nemesis = Nemesis(fault_environment, setup.faults, random)
        longest_work = max([case.work, *(batch.work or 0 for batch in case.jobs)])
        self._tracker = ActivityTracker(
            context=context,
            jobs=jobs,
            actors=actors,
            stores=stores,
            deliveries=deliveries,
            workload=self._workload,
            nemesis=self._nemesis,
            behaviour=behaviour,
            virtual_time=virtual_time,
            timeouts=Timeouts(
                recovery=virtual_time.selection.recover_within + longest_work,
                observe=virtual_time.selection.observe,
                lease=program.lease,
            ),
        )
        self._waiter = TerminationWaiter(
            context=context,
            tracker=self._tracker,
            inspector=inspector,
            jobs=jobs,
            actors=actors,
            stores=stores,
            triggers=triggers,
            deliveries=deliveries,
            monitor=monitor,
            workload=self._workload,
            nemesis=self._nemesis,
            virtual_time=virtual_time,
            named_metrics=setup.named_metrics,
        )
        self._calibration = Calibration(
            context=context,
            jobs=jobs,
            actors=actors,
            stores=stores,
            deliveries=deliveries,
            inspector=inspector,
            behaviour=behaviour,
            program=program,
        )
        self._liveness = LivenessCheck(
            context=context,
            jobs=jobs,
            actors=actors,
            stores=stores,
            deliveries=deliveries,
            inspector=inspector,
            virtual_time=virtual_time,
            has_unique_jobs=any(batch.unique for batch in case.jobs),
        )

    async def run_phases(self) -> None:
        await self._set_up_trial()
        try:
            if command := self._setup.program.setup:
                logger.info("running `setup`")
                await self._runner.run_command("setup", command, _SETUP_TIMEOUT)
            logger.info("running the first canary")
            await self._calibration.run_canary()
        except CommandError as error:
            return self._abort_start(f"`setup` {error}", self._context.get_log("setup"))
        except CanaryError as error:
            return self._abort_start(str(error), error.log)
        if self._setup.case.periodic:
            await self._calibration.wait_for_schedulers()
        await self._start_load()
        await self._waiter.wait_for_termination()
        logger.info("running the second canary")
        timeout = self._tracker.timeouts.recovery
        await self._liveness.run_canary(timeout, has_permanent_fault=self._nemesis.has_permanent_fault)
        return await self._waiter.wait_for_late_deliveries()

    async def _set_up_trial(self) -> None:
        context, setup = self._context, self._setup
        await self.isolation.start()
        self._environment.temporary_directory.mkdir()
        # As /tmp is, for a worker that changes its user.
        self._environment.temporary_directory.chmod(0o1777)
        for name, controller in self.stores.items():
            await self._open_store(controller.store, name)
            controller.is_open = True
            if context.clock.virtual:
                await controller.store.check_clock_source()
            self.virtual_time.set_timer_slack(controller.store, is_relaxed=True)
            await controller.record_server_info()
        if setup.sink_store:
            await self._open_store(setup.sink_store, "sink")
            await self._sink.deliveries.idempotency.open(setup.sink_store)
        await self._sink.open()
        environment = self._environment
        environment.provider_variables.update(self._providers.build_variables(environment.caller_variables))
        for actor_name, ports in (await self._providers.open_listeners(self.actors)).items():
            self.isolation.set_redirects(actor_name, ports)
        for actor in self.actors.values():
            await actor.open_links(self._proxy, self.stores)
        if setup.is_isolated:
            await self._redirect_default_ports()
        if setup.case.app and (names := self._environment.list_replaced_variables(self.stores.get_ports())):
            context.record_event(VariablesReplaced(context.clock.now(), names))
        for lifecycle in self._nemesis.lifecycles:
            await lifecycle.set_up()

    async def _redirect_default_ports(self) -> None:
        stores, redirect_to_store = self._setup.stores, self.isolation.redirect_to_store
        for actor in self.actors.values():
            for link in actor.links:
                store = stores[link.store_name]
                redirect_to_store(
                    actor.name, store, link.port, await link.open_port(store.create_login_rewriter)
                )
        for store in stores.values():
            redirect_to_store(None, store, store.port, await self._proxy.open_command_port(store))

    async def _open_store(self, store: Store, name: str) -> None:
        (directory := self._directory / name).mkdir()
        directory.chmod(0o711)
        log_prefix = "" if name == store.name else f"{name}-"
        await store.open(
            StoreContext(
                temporary_directory=directory,
                open_log=lambda log_name: self._context.get_log(log_prefix + log_name),
                open_link=self._proxy.open_replica_link,
                prepare_entry=lambda server: self.virtual_time.prepare_server_entry(log_prefix + server),
            )
        )

    def _abort_start(self, reason: str, log: ProcessLog | None) -> None:
        preset, tail = self._setup.program.inspect, log.get_tail() if log else ""
        if isinstance(preset, Preset) and any(message in tail for message in _MISSING_LIBRARY_MESSAGES):
            reason += f". Activate the app's environment, or install {preset.library}: {preset.install}"
        self._context.abort_trial(reason, log)

    async def _start_load(self) -> None:
        clock = self._context.clock
        for lifecycle in self._nemesis.lifecycles:
            await lifecycle.reserve_actors()
        await self.stores.make_durable()
        logger.info("starting the load")
        clock.is_time_excluded = self._tracker.is_timeout_paused
        self._jobs.start_recording()
        self._context.record_event(LoadStarted(clock.now()))
        if self._setup.case.periodic:
            self._workload.wait_for_schedule(self._sink.deliveries.ticks.start_schedule())
        self.monitor.is_measuring = True
        self._jobs.mark_progress()
        for lifecycle in self._nemesis.lifecycles:
            lifecycle.start()
        self._workload.start(producer_timeout=self.virtual_time.selection.recover_within)
        for controller in self.stores.values():
            self._context.start_task(self._relax_server_timers(controller.store), eager=True)

    async def _relax_server_timers(self, store: Store) -> None:
        # What a fault on the server does depends on when the server last saved.
        if any(fault.target.name == store.name for fault in self._setup.faults):
            self.virtual_time.set_timer_slack(store, is_relaxed=False)
            await self._context.clock.wait_until(lambda: self._nemesis.is_done)
        self.virtual_time.set_timer_slack(store, is_relaxed=True)
