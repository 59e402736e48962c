"""What a running trial knows of its jobs. It steers the trial; the verdict comes from the history alone."""
