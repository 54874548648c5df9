"""Layers whose units are not the model's own channels: an SAE's features, or directions."""
