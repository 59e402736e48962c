"""Options, steps and process loops that the reference queues share."""
