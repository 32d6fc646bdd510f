"""Every rule of a team, once. The CLI, the MCP server and the supervisor all come through here."""
