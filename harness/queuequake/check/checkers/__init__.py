"""One module for each property of a trial. Each defines `CHECKER`, which `check.registry` discovers."""
