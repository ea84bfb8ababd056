# One cycle with REAL ORDERS, only when started by hand. It refuses without ODDSMITH_DATABASE_URL.
name: Live

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cycle:
    # Replace OWNER/REPOSITORY and COMMIT, here and below, with the Oddsmith that you have read and trust.
    uses: OWNER/REPOSITORY/.github/workflows/cycle.yml@COMMIT
    with:
      engine: OWNER/REPOSITORY
      engine-ref: COMMIT
      mode: live
      config: oddsmith.toml
      prompt: prompt.md
    secrets:
      LLM_API_KEY: ${{ secrets.LLM_API_KEY }}
      KALSHI_API_KEY_ID: ${{ secrets.KALSHI_API_KEY_ID }}
      KALSHI_PRIVATE_KEY: ${{ secrets.KALSHI_PRIVATE_KEY }}
      ODDSMITH_DATABASE_URL: ${{ secrets.ODDSMITH_DATABASE_URL }}
      ODDSMITH_ALERT_URLS: ${{ secrets.ODDSMITH_ALERT_URLS }}
