"""The figures. `catalog` says which there are and what they show. The others draw, and so load Matplotlib."""
