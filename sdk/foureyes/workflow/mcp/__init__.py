"""MCP servers as the source of an app's tools and effects."""
