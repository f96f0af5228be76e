name: Ask a zynk agent
description: Joins a zynk mesh as a guest, sends a file to an agent, and passes only if the agent approves.
inputs:
  ticket:
    description: What `zynk node invite --guest --to AGENT` printed. Keep it in a secret.
    required: true
  to:
    description: The agent's address.
    required: true
  file:
    description: The log to send. Its last 2,000 lines go.
    required: true
  timeout-ms:
    description: How long to wait for the answer.
    default: "1800000"
runs:
  using: composite
  steps:
    - shell: bash
      run: command -v zynk || cargo install --locked --path "$GITHUB_ACTION_PATH/../.."
    - shell: bash
      env:
        ZYNK_TICKET: ${{ inputs.ticket }}
        ZYNK_TO: ${{ inputs.to }}
        ZYNK_FILE: ${{ inputs.file }}
        ZYNK_TIMEOUT_MS: ${{ inputs.timeout-ms }}
      run: |
        ZYNK_HOME=$(mktemp -d) && export ZYNK_HOME
        trap 'zynk node stop; rm -rf "$ZYNK_HOME"' EXIT
        zynk node join --name "run-$GITHUB_RUN_ID"
        { echo "Run $GITHUB_RUN_ID failed. To let it pass, reply with --type approve."; tail -n 2000 -- "$ZYNK_FILE"; } |
          zynk send --type failure --wait reply --expect approve --timeout "$ZYNK_TIMEOUT_MS" -- "$ZYNK_TO" -
