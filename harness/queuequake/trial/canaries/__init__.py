"""Jobs that test the trial itself, and are not counted."""
