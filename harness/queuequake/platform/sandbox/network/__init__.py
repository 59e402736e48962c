"""Isolation: the app reaches only what its trial started. Start at handler.py."""
