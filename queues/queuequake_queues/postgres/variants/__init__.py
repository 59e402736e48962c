"""Variants, including flawed designs from tutorials. Each replaces one step of the reference queue."""
