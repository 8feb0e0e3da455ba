"""Splits, metrics, intervals and tests."""
