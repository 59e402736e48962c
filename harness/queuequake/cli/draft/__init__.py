"""`queuequake init --from`: a first scenario for an app, from the file that deploys it."""
