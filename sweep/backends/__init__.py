"""Backends start workers and nothing more. What the workers did is read from the sweep's folder."""
