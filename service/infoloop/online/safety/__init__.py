"""Keeping the inputs and the outputs inside their limits."""
