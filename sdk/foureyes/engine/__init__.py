"""The pure core that decides what a run does next. The host, local mode and replay share it."""
