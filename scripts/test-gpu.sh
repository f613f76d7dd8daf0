#!/usr/bin/env bash
# The end-to-end tests and the hardware figures, on the machine's GPU. $1 is a Python that has PyTorch.
# CUPRIT_TEST_DEVICE=rehearsal takes the same route on a virtual GPU, to check this script itself.
set -uo pipefail
cd "$(dirname "$0")/.."

python=$1
export CUPRIT_TEST_DEVICE=${CUPRIT_TEST_DEVICE:-real}
export PYTHONPATH=$PWD/build/prefix/pytest${PYTHONPATH:+:$PYTHONPATH}
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
device=()
[[ $CUPRIT_TEST_DEVICE == rehearsal ]] && device=(--virtual h100)

# Stops here if there is no GPU, and otherwise builds the adapter before the tests start side by side.
build/prefix/bin/cuprit run "${device[@]}" -- "$python" -c 'import torch; torch.zeros(1, device="cuda")' || exit

status=0
"$python" -m pytest -p xdist -n auto --maxprocesses 6 -q -p no:cacheprovider || status=1
"$python" bench/hardware.py "${device[@]}" || status=1
exit $status
