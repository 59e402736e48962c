"""Systems under test: reference queues, library presets and planted bugs."""
