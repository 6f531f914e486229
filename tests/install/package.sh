#!/usr/bin/env bash
# Install the Python package into a fresh environment outside the checkout, and use it there.
# usage: package.sh PIP-ARGUMENT...
set -euo pipefail
source=$(readlink -f "$(dirname "$0")/../..")
scratch=$(readlink -f "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH LD_LIBRARY_PATH GW_MODULE_DIR

fail() {
    echo "$*" >&2
    exit 1
}

python3 -m venv "$scratch/venv"
PATH=$scratch/venv/bin:$PATH
pip install --quiet --disable-pip-version-check "$@"
cd "$scratch"
package=$(python -c 'import gradwire; print(gradwire.__path__[0])')
[[ $package == "$scratch"/* ]] || fail "Python found $package"
[[ -f $package/py.typed && -f $package/_native.pyi ]] || fail "the package has no types"

LD_DEBUG=files LD_DEBUG_OUTPUT=$scratch/loader timeout 120 gradwire info >/dev/null
loaded=$(sed -n 's|.*calling init: \(.*gradwire[^/]*\)$|\1|p' loader.* | xargs -d '\n' readlink -f | sort -u)
[[ $loaded == "$(printf '%s\n' "$package"/lib/*.so* | sort)" ]] ||
    fail "the command did not load all that the package has, and only that, but: $loaded"
echo "It has $(cd "$package/lib" && echo *)"

timeout 300 gradwire train -n 2 --model softmax --epochs 1 --json | tail -n 1 |
    jq --exit-status '.test_accuracy > 0.75' >/dev/null || fail "gradwire train did not learn"
timeout 120 gradwire run -n 3 -- python "$source/examples/python/average.py" |
    grep '3 ranks are within 0.00. of their mean, 1.0' || fail "the example did not reach the mean"
