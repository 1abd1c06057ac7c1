"""A reader for each format of dataset, each a `listing.Reader`. `choice` says which one is used."""
