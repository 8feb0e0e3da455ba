"""Estimators, and how they are stored."""
