"""The gRPC services. They check a call, then read, or hand a command to the commit loop."""
