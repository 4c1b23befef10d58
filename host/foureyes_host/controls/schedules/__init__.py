"""Schedules: runs that the host starts at set times, in the name of an owner."""
