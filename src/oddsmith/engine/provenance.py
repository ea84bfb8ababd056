"""Which commit of the engine is running."""

import json
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path


@cache
def git_commit() -> str | None:
    """From the checkout, or from what pip noted when it installed a Git URL. A plain wheel has none."""
    checkout = Path(__file__).parents[3]
    if (checkout / ".git").exists() and shutil.which("git"):
        described = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(described, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
    origins = (each.read_text("direct_url.json") for each in metadata.distributions(name="oddsmith"))
    commit: str | None = json.loads(next(origins, None) or "{}").get("vcs_info", {}).get("commit_id")
    return commit
