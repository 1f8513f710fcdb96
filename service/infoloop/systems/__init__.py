"""Linear systems, their responses and their variability: what the online and the batch stages share."""
