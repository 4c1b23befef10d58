"""Running a run again from one of its steps, as a new run."""
