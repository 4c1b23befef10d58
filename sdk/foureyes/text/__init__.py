"""Text that people type or are shown."""
