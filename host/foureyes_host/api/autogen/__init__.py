"""AutoGen's own wire protocol, `AgentRpc`, for an unmodified `GrpcWorkerAgentRuntime`."""
