"""Duties that every host performs in the background. Any number of hosts may do them at once."""
