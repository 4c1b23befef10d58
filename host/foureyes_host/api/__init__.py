"""How a call reaches the host: the server, the guard, sign-in, masking and the services."""
