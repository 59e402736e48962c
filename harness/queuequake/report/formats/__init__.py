"""One module for each file that a run leaves; `queuequake.report.ReportFormat` says what it defines."""
