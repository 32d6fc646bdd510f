# A team works through the open issues that have a label, and opens one pull request for them.
#
# Copy this to .github/workflows/crewpost.yml, put in your own set-up and check, and start it from
# the Actions tab. The repository needs:
#   - the variable CREWPOST_SOURCE, from where pip installs crewpost, such as git+https://...@TAG;
#   - the secret ANTHROPIC_API_KEY;
#   - the secret PR_TOKEN, which may write contents and pull requests, and read issues, commit
#     statuses and Actions. The job's own token is not used, since a pull request that it opens
#     starts no CI.
name: crewpost

on:
  workflow_dispatch:
    inputs:
      label:
        description: The label of the issues to work on
        default: agents

permissions:
  contents: read

concurrency: crewpost

env:
  CREWPOST_TEAM: ci

jobs:
  team:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          # Otherwise a token would lie in the checkout.
          persist-credentials: false

      - name: Install
        env:
          SOURCE: ${{ vars.CREWPOST_SOURCE }}
        run: |
          pipx install "$SOURCE"
          npm install --global @anthropic-ai/claude-code
          sudo apt-get update
          sudo apt-get install --yes bubblewrap socat
          # Ubuntu restricts the user namespaces that the sandbox needs.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Run the team
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ secrets.PR_TOKEN }}
          LABEL: ${{ inputs.label }}
        run: >
          crewpost run --team ci --label "$LABEL" --agent claude --unattended
          --check "python3 -m unittest" --max-cost 10 --max-time 3h

      # The steps below also run if a task has failed. They have the secrets so as to hide them.
      - name: Write the report
        if: ${{ !cancelled() }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          crewpost report --format markdown >> "$GITHUB_STEP_SUMMARY"
          crewpost report --format html > "$RUNNER_TEMP/report.html"
          crewpost report --format junit > "$RUNNER_TEMP/report.xml"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/report.*

      - name: Open a pull request
        if: ${{ !cancelled() }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ secrets.PR_TOKEN }}
        run: crewpost pr --branch "crewpost/run-$GITHUB_RUN_ID" --follow --wait 20m
