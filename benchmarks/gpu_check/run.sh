#!/bin/sh
# Runs the check from an unpacked bundle, offline: sh run.sh [PART]... [OPTION]...
set -eu
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}

# Unpacking is all that these wheels need, and it leaves the machine's own packages alone.
for wheel in "$here"/wheels/*.whl; do
  "$python" -m zipfile --extract "$wheel" "$here/site"
done
# Unpacking writes no console scripts, and one CUDA test runs `kedro`.
mkdir -p "$here/bin"
printf '#!/bin/sh\nexec "$PYTHON" -m kedro "$@"\n' > "$here/bin/kedro"
chmod +x "$here/bin/kedro"
export PYTHON="$python" PATH="$here/bin:$PATH"
export PYTHONPATH="$here/site:$here/src:$here${PYTHONPATH:+:$PYTHONPATH}"
exec "$python" -m benchmarks.gpu_check "$here"/images/* "$@"
