"""Neural networks in torch, and the training loop that they share. They need the extra `deep`."""
