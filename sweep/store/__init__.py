"""A sweep's folder, its records and their migration. No other package knows its file names."""
