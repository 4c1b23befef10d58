"""People's own keys, and the statements that they sign with them. docs/signatures.md has the formats."""
