"""Commands that make their own cases: compare, sweep and hunt."""
