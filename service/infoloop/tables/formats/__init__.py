"""A module for each binary format. Each turns what its library reads into a table."""
