"""What a user asks for, and what a run is, with the catalogs of attentions, families and metrics."""
