"""AgentChat's agents and teams as skills, and runs as its streams. Importing it takes a second."""
