"""When a trial is over. `decision.py` has the rule, as pure functions."""
