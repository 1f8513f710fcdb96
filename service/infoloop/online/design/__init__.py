"""Choosing informative inputs."""
