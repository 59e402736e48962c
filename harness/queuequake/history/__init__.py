"""What a run leaves on disk: a manifest, and one history of events for each trial."""
