"""From lesion images to a validated diagnostic model."""
