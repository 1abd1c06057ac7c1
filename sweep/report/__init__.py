"""Tables and figures from a sweep's records. It needs no torch, no weights and no dataset."""
