"""The one write path: commands wait their turn, and are committed together in batches."""
