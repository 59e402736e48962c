"""`queuequake compare`: loss against cost, for each setting."""
