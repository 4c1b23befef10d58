"""What operators do: cancel, pause, halt, override and roll back."""
