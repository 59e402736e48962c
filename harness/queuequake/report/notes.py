"""The notes on a case."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping

from queuequake.check.formatting import format_count
from queuequake.check.result import BlockedAddress, ClockSummary
from queuequake.history.events import StoreReady, TrialStarted
from queuequake.scenario.addresses import UnixEndpoint, parse_endpoint
lazy from queuequake.report.trial_report import TrialReport

_MAX_LISTED_ADDRESSES = 10
_SMTP_PORTS = (25, 465, 587, 1025, 2525)
_STORES_BY_PORT = {5432: "postgres", 6379: "redis"}


def format_untested_idempotency_note(*case_counts: Mapping[str, int]) -> str:
    """Format the note on the cases whose app does not count its own effects."""
    repeated_count = sum(counts["absorbed"] + counts["applied_twice"] for counts in case_counts)
    return (
        f"{format_count(repeated_count, 'job') if repeated_count else 'No job'} ran twice or more. "
        "Effects were counted at queuequake's sink, so the handler's own idempotency was not tested; "
        "to test it, set app.effects to a command that prints KEY COUNT from your own tables."
    )


def list_trial_notes(
    start_event: TrialStarted, counts: Mapping[str, int], reports: list[TrialReport]
) -> Iterator[str]:
    if (app := start_event.case.app) and app.effects and any(counts.values()) and not counts["duplicates"]:
        yield "No job was delivered twice, so the handler's idempotency was not put to the test."
    # Jobs that are ready while the workers are stalled do not wait for any timeout.
    if start_event.recovery and any(
        report.stranded_in_flight_count
        or (report.result.counts["stranded"] and not report.result.counts["stalled"])
        for report in reports
    ):
        yield f"Stranded jobs may still come back after a longer wait. {start_event.recovery}"
    for reason, count in Counter(report.stall_reason for report in reports if report.stall_reason).items():
        yield f"Stalled in {format_count(count, 'trial')}: {reason}."
    note_counts = Counter[str]()
    for report in reports:
        note_counts.update(report.note_counts)
    yield from (f"{text}: {count:,}." for text, count in note_counts.items())


def list_effect_notes(
    failures: Mapping[str, int], violations: Mapping[str, str], reports: list[TrialReport]
) -> Iterator[str]:
    for text, job_count in failures.items():
        yield f"For {format_count(job_count, 'job')}: {text}."
    for name, text in violations.items():
        yield f"The check {name} did not hold: {text}."
    if requests := list(
        dict.fromkeys(request for report in reports for request in report.unmatched_requests)
    ):
        listed = ", ".join(requests[:_MAX_LISTED_ADDRESSES])
        yield f"Answered in a provider's place, and not counted as an effect of any job: {listed}."


def list_clock_notes(clock: ClockSummary | None, reports: list[TrialReport]) -> Iterator[str]:
    if clock and clock.fallback_reason:
        yield (
            "It ran in real time, and a late duplicate may have been missed, since the virtual clock could "
            f"not run: {clock.fallback_reason}."
        )
    if tasks := sorted({task for report in reports for task in report.follow_ups}):
        yield f"Scheduled for after the trial, and not counted: {', '.join(tasks)}."


def list_setting_notes(servers: list[StoreReady], *, is_app: bool) -> Iterator[str]:
    for server in servers:
        omitted: dict[str, list[str]] = {}
        replaced: dict[str, list[str]] = {}
        for change in server.changes:
            if change.replacement is None:
                # The name alone does not tell one include from another.
                label = (
                    f"{change.name} at {change.location}"
                    if change.name.startswith("include")
                    else change.name
                )
                omitted.setdefault(change.reason, []).append(label)
            else:
                replaced.setdefault(change.reason, []).append(f"{change.name} to {change.replacement}")
        for action, labels_by_reason in (("Left out of", omitted), ("Changed in", replaced)):
            if groups := [f"{', '.join(labels)} ({reason})" for reason, labels in labels_by_reason.items()]:
                yield f"{action} the included {server.store} settings: {'; '.join(groups)}."
        if is_app and server.risks:
            risks = "; ".join(f"{risk.reason} ({', '.join(risk.faults)})" for risk in server.risks)
            yield f"Settings under which a fault can make {server.store} lose data: {risks}."


def list_redirect_notes(reports: list[TrialReport]) -> Iterator[str]:
    if routes := sorted(
        {f"{event.address} to {event.store}" for report in reports for event in report.redirected}
    ):
        yield f"Redirected to the trial's stores: {_join_addresses(routes)}."


def _join_addresses(addresses: list[str]) -> str:
    omitted_count = len(addresses) - _MAX_LISTED_ADDRESSES
    return ", ".join(addresses[:_MAX_LISTED_ADDRESSES]) + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )


def list_isolation_notes(blocked: list[BlockedAddress], replaced_variables: list[str]) -> Iterator[str]:
    if blocked:
        labels = [
            f"{entry.address} ({entry.actor}, {format_count(entry.count, 'time')})" for entry in blocked
        ]
        yield f"Refused as outside the trial: {_join_addresses(labels)}."
        for address in list(dict.fromkeys(entry.address for entry in blocked))[:_MAX_LISTED_ADDRESSES]:
            yield from _suggest_declaration(address)
    if replaced_variables:
        yield f"Variables of your environment that were replaced or unset: {', '.join(replaced_variables)}."


def _suggest_declaration(address: str) -> Iterator[str]:
    """Give the lines that would count the calls to `address` as an effect, or let them through."""
    try:
        endpoint = parse_endpoint(address)
    except ValueError:
        return
    allow_line = f"`allow: [{json.dumps(address)}]` under `app`"
    if isinstance(endpoint, UnixEndpoint):
        yield f"To let the app reach {address}, add {allow_line}."
        return
    if store := _STORES_BY_PORT.get(endpoint.port):
        yield f"{address} leads to the trial's own server if the scenario has `{store}: {{}}`."
        return
    url = f"https://{address}" if endpoint.port % 1000 == 443 else f"http://{address}"
    sources = {"http": f'`NAME: {{http: "POST {url}/PATH"}}`', "smtp": f'`NAME: {{smtp: "{address}"}}`'}
    if endpoint.port in _SMTP_PORTS:
        del sources["http"]
    elif endpoint.port % 1000 in (80, 443):
        del sources["smtp"]
    yield (
        f"To answer for {address} and count an effect, add {' or '.join(sources.values())} under "
        f"`app.effects`. To let the app reach it, add {allow_line}."
    )
