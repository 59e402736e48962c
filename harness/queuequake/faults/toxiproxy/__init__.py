"""Toxiproxy: its toxics, its server, and where the server comes from."""
