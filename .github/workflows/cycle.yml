# One cycle on a disposable runner. Call it from a private repository: see docs/operations.md.
name: Cycle

on:
  workflow_call:
    inputs:
      engine:
        description: The repository that holds Oddsmith, as owner/name
        type: string
        required: true
      engine-ref:
        description: Its commit, the same one that `uses` names
        type: string
        required: true
      command:
        description: run or monitor
        type: string
        default: run
      mode:
        description: observe, or live to send real orders
        type: string
        default: observe
      config:
        description: A settings file in the calling repository. The playbooks/ and skills/ beside it are used too
        type: string
        default: ""
      prompt:
        description: The analyst's prompt, in the calling repository
        type: string
        default: ""
    secrets:
      ENGINE_TOKEN: { description: "Reads the engine's repository, if that is private" }
      LLM_API_KEY: { required: false }
      TAVILY_API_KEY: { required: false }
      TWITTERAPI_KEY: { required: false }
      KALSHI_API_KEY_ID: { required: false }
      KALSHI_PRIVATE_KEY: { required: false }
      POLYMARKET_KEY_ID: { required: false }
      POLYMARKET_SECRET_KEY: { required: false }
      JUPITER_API_KEY: { required: false }
      SOLANA_SEED_PHRASE: { required: false }
      SOLANA_RPC_URL: { required: false }
      ASSIGNED_MARKETS: { required: false }
      ODDSMITH_DATABASE_URL: { required: false }
      ODDSMITH_ALERT_URLS: { required: false }
  workflow_dispatch:
    inputs:
      command:
        description: The kind of cycle
        type: choice
        options: [run, monitor]
        default: run
      mode:
        description: Live sends real orders, and needs ODDSMITH_DATABASE_URL
        type: choice
        options: [observe, live]
        default: observe
      config:
        description: A settings file in this repository
        type: string
      prompt:
        description: The analyst's prompt, in this repository
        type: string

permissions:
  contents: read

jobs:
  cycle:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    concurrency:
      group: oddsmith-cycle
      cancel-in-progress: false
    env:
      COMMAND: ${{ inputs.command }}
      TRADING_MODE: ${{ inputs.mode }}
    steps:
      - name: Check out the caller
        uses: actions/checkout@v6
        with:
          path: caller
          persist-credentials: false

      - name: Check out the engine
        uses: actions/checkout@v6
        with:
          repository: ${{ inputs.engine || github.repository }}
          ref: ${{ inputs.engine-ref || github.sha }}
          token: ${{ secrets.ENGINE_TOKEN || github.token }}
          path: engine
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: engine/requirements/*.txt

      - name: Decide what may be kept and shown
        id: plan
        env:
          PRIVATE: ${{ github.event.repository.private }}
          HAS_ACCOUNT: ${{ secrets.KALSHI_PRIVATE_KEY != '' || secrets.POLYMARKET_SECRET_KEY != '' || secrets.SOLANA_SEED_PHRASE != '' }}
          HAS_DATABASE: ${{ secrets.ODDSMITH_DATABASE_URL != '' }}
        run: python engine/scripts/hosted.py plan

      - name: Install
        run: python -m pip install --quiet --constraint engine/requirements/dev.txt --editable './engine[jupiter,postgres]'

      - name: Restore the state
        if: steps.plan.outputs.open == 'true'
        uses: actions/cache/restore@v5
        with:
          path: home
          key: oddsmith-home-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: oddsmith-home-

      - name: Cycle
        id: cycle
        timeout-minutes: 60
        env:
          OPEN: ${{ steps.plan.outputs.open }}
          CONFIG: ${{ inputs.config }}
          PROMPT: ${{ inputs.prompt }}
          EXCHANGE_ID: ${{ vars.EXCHANGE_ID }}
          LLM_PROVIDER: ${{ vars.LLM_PROVIDER }}
          LLM_MODEL: ${{ vars.LLM_MODEL }}
          LLM_CATALOG_MODEL: ${{ vars.LLM_CATALOG_MODEL }}
          LLM_BASE_URL: ${{ vars.LLM_BASE_URL }}
          KALSHI_API_BASE_URL: ${{ vars.KALSHI_API_BASE_URL }}
          AGENT_MEMORY_SCOPE: ${{ vars.AGENT_MEMORY_SCOPE }}
          LLM_API_KEY: ${{ secrets.LLM_API_KEY }}
          TAVILY_API_KEY: ${{ secrets.TAVILY_API_KEY }}
          TWITTERAPI_KEY: ${{ secrets.TWITTERAPI_KEY }}
          KALSHI_API_KEY_ID: ${{ secrets.KALSHI_API_KEY_ID }}
          KALSHI_PRIVATE_KEY: ${{ secrets.KALSHI_PRIVATE_KEY }}
          POLYMARKET_KEY_ID: ${{ secrets.POLYMARKET_KEY_ID }}
          POLYMARKET_SECRET_KEY: ${{ secrets.POLYMARKET_SECRET_KEY }}
          JUPITER_API_KEY: ${{ secrets.JUPITER_API_KEY }}
          SOLANA_SEED_PHRASE: ${{ secrets.SOLANA_SEED_PHRASE }}
          SOLANA_RPC_URL: ${{ secrets.SOLANA_RPC_URL }}
          ASSIGNED_MARKETS: ${{ secrets.ASSIGNED_MARKETS }}
          ODDSMITH_DATABASE_URL: ${{ secrets.ODDSMITH_DATABASE_URL }}
          ODDSMITH_ALERT_URLS: ${{ secrets.ODDSMITH_ALERT_URLS }}
        run: exec python engine/scripts/hosted.py cycle

      # Also after a failure or a cancellation, since the ledger holds whatever was done by then.
      - name: Save the state
        if: always() && steps.plan.outputs.open == 'true' && steps.cycle.outcome != 'skipped'
        uses: actions/cache/save@v5
        with:
          path: home
          key: oddsmith-home-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Upload the report
        if: always() && github.event.repository.private && steps.cycle.outputs.report
        uses: actions/upload-artifact@v7
        with:
          name: report-${{ inputs.command }}-${{ github.run_attempt }}
          path: ${{ steps.cycle.outputs.report }}.*
          retention-days: 30
