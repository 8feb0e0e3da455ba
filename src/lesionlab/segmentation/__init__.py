"""Masks for photographs."""
