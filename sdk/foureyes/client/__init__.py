"""The clients. They import neither pydantic nor AutoGen, so that a command starts quickly."""
