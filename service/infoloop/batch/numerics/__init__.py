"""Numerical methods that several analyses share."""
