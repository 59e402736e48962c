"""Cron expressions and time zones. The parsers raise ValueError, with a message for the user."""

from collections.abc import Iterator
lazy from datetime import UTC, datetime
lazy from zoneinfo import ZoneInfo, available_timezones

lazy from cronsim import CronSim, CronSimError

from queuequake.errors import unknown

_MAX_EXPRESSION_CHARACTERS = 1000


def parse_cron(text: str) -> str:
    expression = " ".join(text.split())
    try:
        if len(expression) > _MAX_EXPRESSION_CHARACTERS:
            raise CronSimError(f"Over {_MAX_EXPRESSION_CHARACTERS:,} characters")
        if next(CronSim(expression, datetime.now(UTC)), None) is None:
            raise CronSimError("No date matches it")
    except (CronSimError, ValueError) as error:
        raise ValueError(
            f'{text[:100]!r} is not a cron expression: {str(error).lower()}; write one as "*/5 * * * *"'
        ) from None
    return expression


def parse_timezone(text: str) -> str:
    names = {name.lower(): name for name in available_timezones()}
    if not (name := names.get(text.strip().lower())):
        raise ValueError(unknown("time zone", text[:100], names.values()))
    return name


def iterate_due_times(expression: str, timezone: str, after: float) -> Iterator[float]:
    """Yield the Unix times later than `after` at which `expression` is due, in increasing order."""
    for moment in CronSim(expression, datetime.fromtimestamp(after, ZoneInfo(timezone))):
        # Within a repeated hour, cronsim also yields the times of its first pass.
        if (timestamp := moment.timestamp()) > after:
            yield (after := timestamp)
