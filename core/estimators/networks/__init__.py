"""Training and inference code that the neural networks share."""
