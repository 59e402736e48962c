"""The scripts that write the published reports, on synthetic runs."""

import importlib

import pytest
import sample_runs
from histories import (
    KILL,
    build_run_result,
    make_clean_history,
    make_completed_job,
    make_history,
    make_inspection,
    make_lossy_history,
)
from queuequake.check.result import ClockSummary
from queuequake.history import events as ev
from support import ROOT


@pytest.fixture
def import_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "reports")
    return importlib.import_module


def test_the_claims_page_gives_each_claim_its_measurement_and_its_command(tmp_path, import_script):
    def make_timed_history(seconds, **case):
        return make_history(
            make_completed_job("a"),
            make_inspection(),
            ev.MetricsCollected(0, {"query_time": seconds}),
            **case,
        )

    slow = {"expect": {"query_time": "> 2 * base"}}
    cases = {
        "base": [make_timed_history(0.1, about="With `a_b *` on, <b> is text.")],
        "slow": [make_timed_history(0.5, document=slow, **slow)],
        "lossy": [make_lossy_history()],
        "misfire": [make_clean_history(faults=[KILL])],
    }
    claims = {"base": "speed", "slow": "speed", "lossy": "safety", "misfire": "aim"}
    result = build_run_result(
        tmp_path, cases, planned={name: {"claims": [claim]} for name, claim in claims.items()}
    )
    page = import_script("publish_claims").render_page(result)
    assert "| `speed` | [shop](#shop): pass |" in page
    assert "| `safety` | [shop](#shop): fail |" in page
    assert "| `aim` | [shop](#shop): inconclusive |" in page
    assert "| base | no fault | 1 | no loss | 100ms | pass |" in page
    assert "| slow | no fault | 1 | no loss | 500ms | pass |" in page
    assert "With `a_b *` on, &lt;b&gt; is text." in page
    assert "lossy: lost was 1, expected 0" in page
    assert "kill-before-effect: not run" in page
    assert "queuequake run shop\n" in page


def test_the_durability_page_shows_its_table_and_its_plot(tmp_path, import_script):
    result = sample_runs.build_comparison_run(tmp_path / "run")
    import_script("publish_durability").publish_comparisons({"Redis": ("compare shop", result)}, tmp_path)
    page = (tmp_path / "durability.md").read_text()
    assert "| everysec | **6 of 30** | **2 of 3** |" in page
    assert "(durability-redis.svg)" in page
    assert "20% lost" in (tmp_path / "durability-redis.svg").read_text()


@pytest.mark.parametrize(
    ("counts", "recovery", "expected"),
    [
        ({"once": 6}, 6.2, "all ran once; done after 7s"),
        ({"once": 5, "absorbed": 1}, 3687.0, "1 ran again; done after 1 h 1 min"),
        ({"once": 5, "lost": 1}, 3687.0, "**1 lost**; the rest done after 1 h 1 min"),
        ({"lost": 1}, 0.0, "**1 lost**"),
        ({"once": 5, "stranded": 1}, None, "**1 not back within 30 min**"),
    ],
)
def test_a_library_cell_gives_the_recovery_time_or_the_timeout(
    tmp_path, import_script, counts, recovery, expected
):
    (case,) = build_run_result(tmp_path, {"base": [make_clean_history()]}).cases
    case.counts = dict.fromkeys(case.counts, 0) | counts
    case.metrics = {} if recovery is None else {"recovery": recovery}
    case.clock = ClockSummary(
        mode="virtual", virtual_seconds=4000, real_seconds=9, recover_within=1800, observe=300
    )
    assert import_script("publish_libraries").format_cell(case) == expected
