# A workflow that uses the action. Outside this repository, write OWNER/REPO/deploy/github@REF for `uses`.
name: test
on: push
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - id: test
        continue-on-error: true
        shell: bash
        run: cargo test 2>&1 | tee test.log
      - if: steps.test.outcome == 'failure'
        uses: ./deploy/github
        with:
          ticket: ${{ secrets.ZYNK_TICKET }}
          to: fixer@gpu
          file: test.log
