"""The rows that one transaction has locked, changed in memory and written back in arrays."""
