"""Variants and tutorial controls. Each replaces one step of the reference queue."""
