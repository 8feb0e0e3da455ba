"""Numbers that describe one case. Nothing here sees a label or a second case."""
