"""A report's blocks and tables in each file format."""
