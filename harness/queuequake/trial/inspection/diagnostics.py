"""What the reports show of the stores besides the listing: metrics, and where lost jobs' keys appear."""

import asyncio
from collections.abc import Collection, Mapping

from queuequake.errors import Unavailable
from queuequake.history.events import KeyLocated, MetricsCollected
from queuequake.platform.secrets import mask_secrets
from queuequake.trial.commands.runner import STEP_TIMEOUT
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.refs import DISTINCTIVE_LENGTH
from queuequake.trial.jobs.registry import TrackedJob
from queuequake.trial.stores import StoreGroup

_MAX_SEARCHED_JOBS = 20


async def collect_diagnostics(
    context: TrialContext,
    stores: StoreGroup,
    missing_jobs: list[TrackedJob],
    link_metrics: Mapping[str, float],
    named_metrics: Collection[str],
) -> None:
    """Of the metrics for one table or index, only those in `named_metrics` are recorded."""
    metrics = dict(link_metrics)
    names = {name: job for job in missing_jobs[:_MAX_SEARCHED_JOBS] for name in (job.key, job.ref) if name}
    locations: dict[TrackedJob, list[str]] = {job: [] for job in names.values()}
    is_search_complete = True
    for controller in stores.values():
        try:
            if not controller.is_responsive:
                raise Unavailable("it is down")
            async with asyncio.timeout(STEP_TIMEOUT):
                metrics |= await controller.store.collect_metrics()
                for name, found in (await controller.store.find_keys(names) if names else {}).items():
                    caveat = f" (as {name}, maybe by coincidence)" * (len(name) < DISTINCTIVE_LENGTH)
                    known = locations[names[name]]
                    known += [each + caveat for each in map(mask_secrets, found) if each not in known]
        except (Unavailable, TimeoutError) as error:
            # The outcomes stand without this, and an expectation on a missing metric does not pass.
            context.get_log(controller.name).write(f"[not measured: {error}]\n".encode())
            is_search_complete = False
    metrics = {name: value for name, value in metrics.items() if "." not in name or name in named_metrics}
    context.record_event(MetricsCollected(context.clock.now(), metrics))
    for job, found in locations.items():
        if found or is_search_complete:
            context.record_event(KeyLocated(context.clock.now(), job.key, found))
