"""Moving old runs out of the database, and erasing by age."""
