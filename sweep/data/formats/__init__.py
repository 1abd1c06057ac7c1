"""A reader for each format of dataset."""
