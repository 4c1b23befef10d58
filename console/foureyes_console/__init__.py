"""The web console. It is a client of the host like any other, and has no power of its own."""
