"""Finding personal data, and hiding it."""
