"""Scenario files as pytest tests."""

# Not in `hooks`, because pytest reads every attribute of a plugin, which would load these in every run.
lazy from queuequake.pytest_plugin.items import ScenarioFile
lazy from queuequake.pytest_plugin.summary import publish_session_report

__all__ = ["ScenarioFile", "publish_session_report"]
