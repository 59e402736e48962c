"""`queuequake sweep`: a fault at each step of a job's lifecycle."""
