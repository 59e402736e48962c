"""Variants that suit more than one queue. Each replaces one step."""
