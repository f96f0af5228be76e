# Extend this job. It needs zynk on the PATH, ZYNK_TICKET as a masked variable, and the log as an artifact.
.zynk-ask:
  when: on_failure
  variables:
    ZYNK_TO: fixer
    ZYNK_FILE: test.log
    ZYNK_TIMEOUT_MS: "1800000"
  script:
    - |
        ZYNK_HOME=$(mktemp -d) && export ZYNK_HOME
        trap 'zynk node stop; rm -rf "$ZYNK_HOME"' EXIT
        zynk node join --name "job-$CI_JOB_ID"
        { echo "Job $CI_JOB_ID failed. To let it pass, reply with --type approve."; tail -n 2000 -- "$ZYNK_FILE"; } |
          zynk send --type failure --wait reply --expect approve --timeout "$ZYNK_TIMEOUT_MS" -- "$ZYNK_TO" -
