"""The reader study: design, store and analysis."""
