"""The MCP server: a thin surface over the analyst's own tools and validator."""
