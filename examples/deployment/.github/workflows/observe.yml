# Four cycles a day that send no order. Set the repository's variables LLM_PROVIDER and LLM_MODEL, and the secrets below.
name: Observe

on:
  schedule:
    - cron: "17 */6 * * *"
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
      mode: observe
      config: oddsmith.toml
      prompt: prompt.md
    secrets:
      LLM_API_KEY: ${{ secrets.LLM_API_KEY }}
      KALSHI_API_KEY_ID: ${{ secrets.KALSHI_API_KEY_ID }}
      KALSHI_PRIVATE_KEY: ${{ secrets.KALSHI_PRIVATE_KEY }}
      ODDSMITH_DATABASE_URL: ${{ secrets.ODDSMITH_DATABASE_URL }}
      ODDSMITH_ALERT_URLS: ${{ secrets.ODDSMITH_ALERT_URLS }}
