#!/bin/sh
# A step for CI: runs a script on two ranks of one machine, and fails if a rank fails or hangs.
# Keep smoke-test/ as an artifact. It has each rank's output, and the root cause in summary.json.
set -eu
mkdir -p smoke-test
exec ringrun -np 2 --timeout 5m --idle-timeout 2m --grace-period 5 \
  --output-filename smoke-test --summary-json smoke-test/summary.json \
  python "${1:-$(dirname "$0")/ddp.py}"
