"""Evidence that is checked offline: the log's tree, signed checkpoints, bundles, the verifier and replay."""
