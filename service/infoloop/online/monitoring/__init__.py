"""Watching the innovations and the sensors."""
