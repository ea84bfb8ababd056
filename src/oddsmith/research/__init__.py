"""Models, their tools and the checks on their sources. Research only ever produces estimates."""

import os

# Otherwise pydantic-ai prints a banner and asks the network for its latest version.
os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")
