"""Batch jobs: from a request to a result, on the command line or in a queue of worker processes."""
