"""Models, their tools and the checks on their sources. Research only ever produces estimates."""
