"""Published workflows as MCP tools. Only `mount` may be imported without the optional package `mcp`."""
