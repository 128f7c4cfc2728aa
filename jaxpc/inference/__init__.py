"""A trained model, and surveys streamed through it."""
