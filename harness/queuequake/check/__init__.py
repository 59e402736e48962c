"""Pure functions from histories to outcomes, metrics and verdicts. No other package decides a verdict."""
