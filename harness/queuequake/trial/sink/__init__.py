"""The stand-in for a job's side effect."""
