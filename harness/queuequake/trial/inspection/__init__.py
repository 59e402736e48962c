"""Reading what the stores hold."""
