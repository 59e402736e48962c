"""What the stand-ins for one address share: which job and effect a request belongs to."""

from collections.abc import Iterable, Mapping

from queuequake import limits
from queuequake.history.events import RequestUnmatched
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.model import EffectSpec
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.registry import JobRegistry
from queuequake.trial.sink.calls import CallConnection, Caller
from queuequake.trial.sink.deliveries import OK
from queuequake.trial.sink.server import SinkServer

_MAX_UNMATCHED_EVENTS = 20
_MAX_QUOTED_CHARACTERS = 300


class Provider:
    """`effects` are those that the app sends to one address."""

    def __init__(
        self, context: TrialContext, jobs: JobRegistry, sink: SinkServer, effects: Mapping[str, EffectSpec]
    ) -> None:
        self.context = context
        self._jobs = jobs
        self.sink = sink
        # An effect with `match` takes precedence over one without.
        self.effects = dict(sorted(effects.items(), key=lambda item: not item[1].match))
        self._has_rejected = False
        self._unmatched_requests: set[tuple[str, str]] = set()

    def list_job_names(self, text: str, ref: str | None, effect: str) -> list[str]:
        """Return the keys in `text`, or else `ref`. A tick needs neither."""
        if self.sink.deliveries.ticks.is_tick("", effect):
            return [ref or ""]
        keys = dict.fromkeys(self._jobs.key_pattern.findall(text))
        return list(keys or filter(None, [ref]))

    async def deliver_jobs(
        self, connection: CallConnection, names: Iterable[str], effect: str, idempotency_key: str | None
    ) -> int:
        """Return the HTTP status of a request that applies `effect` to each job in `names`."""
        assert connection.caller
        deliveries = self.sink.deliveries
        # A provider's keys are shared by all its endpoints.
        key = idempotency_key and f"{next(iter(self.effects))}/{idempotency_key[: limits.NAME_CHARACTERS]}"
        is_repeat = key and deliveries.idempotency.find_owner(key)
        for index, name in enumerate(names):
            # The first job of a batch claims the key for all of them.
            job_key = key if is_repeat or not index else None
            status = await deliveries.handle_effect(connection, connection.caller, name, effect, job_key)
            if status != OK:
                return status
        return OK

    def record_unmatched(self, caller: Caller, request: str, cause: str, content: str) -> None:
        context, request = self.context, mask_secrets(request)[:_MAX_QUOTED_CHARACTERS]
        quote = mask_secrets(content)[:_MAX_QUOTED_CHARACTERS]
        context.get_log("sink").write(f"{caller.name}: {request} {cause}: {quote!r}\n".encode())
        requests = self._unmatched_requests
        if (caller.name, request) not in requests and len(requests) < _MAX_UNMATCHED_EVENTS:
            requests.add((caller.name, request))
            context.record_event(RequestUnmatched(context.clock.now(), caller.name, request))

    def reject_unidentified(self, caller: Caller, request: str, cause: str) -> None:
        """A request for an effect that names no job may be a repeat, which would go uncounted."""
        if self._jobs.is_recording and not self._has_rejected:
            self._has_rejected = True
            self.context.record_error(
                f"{request} from {caller.name} {cause}. If it is no job's effect, exclude it with `match`",
                self.context.get_log("sink"),
            )

    def abort_trial(self, caller: Caller, protocol: str, error: object) -> None:
        """An effect that the harness cannot read would go uncounted."""
        names = " or ".join(self.effects)
        self.context.abort_trial(f"what {caller.name} sent for {names} cannot be read as {protocol}: {error}")
