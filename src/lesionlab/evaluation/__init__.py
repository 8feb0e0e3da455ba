"""Nested validation and the comparison of models."""
