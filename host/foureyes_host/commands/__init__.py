"""Everything that changes the database, each as a command for the commit loop."""
