"""The sample bank: a separate HTTP process that stands in for your system of record."""
