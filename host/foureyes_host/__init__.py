"""The host: the only process with database credentials. It keeps no state of its own."""
