"""What became of each named effect, in the user's own terms."""

from collections import Counter
from collections.abc import Mapping

from queuequake.check.outcomes import OUTCOMES, Outcome
from queuequake.check.trial_facts import TrialFacts

_APPLIED_TEXTS = {
    "once": "applied",
    "absorbed": "applied",
    "applied_twice": "applied twice",
    "phantom": "applied for a job that was never accepted",
}
_ABSENT_OUTCOMES = ("lost", "missing", "dead", "stranded")


def count_effect_outcomes(facts: TrialFacts) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {
        name: dict.fromkeys(OUTCOMES, 0) for name in facts.index.effect_names
    }
    for outcomes, job_count in facts.outcome_combinations.items():
        for name, outcome in zip(counts, outcomes, strict=True):
            counts[name][outcome] += job_count
    return counts


def count_effect_failures(facts: TrialFacts) -> Counter[str]:
    failures = Counter[str]()
    for outcomes, job_count in facts.outcome_combinations.items():
        if text := describe_effects(dict(zip(facts.index.effect_names, outcomes, strict=True))):
            failures[text] += job_count
    return failures


def describe_effects(outcomes: Mapping[str, Outcome]) -> str | None:
    """Return such as `charge applied, but no ledger or receipt`, or None if no effect failed."""
    absent = [name for name, outcome in outcomes.items() if outcome in _ABSENT_OUTCOMES]
    names_by_text: dict[str, list[str]] = {}
    for name, outcome in outcomes.items():
        if outcome in _APPLIED_TEXTS and (absent or outcome not in ("once", "absorbed")):
            names_by_text.setdefault(_APPLIED_TEXTS[outcome], []).append(name)
    applied = ", ".join(f"{' and '.join(names)} {text}" for text, names in names_by_text.items())
    return ", but ".join(filter(None, (applied, f"no {' or '.join(absent)}" if absent else ""))) or None
