"""People who come with a token from the identity provider, and not with a key."""
