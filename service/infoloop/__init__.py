"""Identify a plant while it runs: `infoloop.online` designs experiments, `infoloop.batch` analyses logs."""
