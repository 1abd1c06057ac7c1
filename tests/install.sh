#!/usr/bin/env bash
# Installs the working tree into a new environment outside the checkout, and uses it there as a new user would.
# Usage: tests/install.sh wheel|git [options for the smoke sweep]
set -euo pipefail
how=${1:?say wheel or git}
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

expect() {
  grep -qE -- "$1" <<<"$2" || { printf '%s install: expected /%s/ in:\n%s\n' "$how" "$1" "$2" >&2; exit 1; }
}

unset PYTHONPATH PYTHONDONTWRITEBYTECODE
export CA_SWEEP_CACHE=$work/cache
"${PYTHON:-python3}" -m venv env
PATH=$work/env/bin:$PATH

# The CUDA libraries are half of an install, and the same for every Python, so the checkout's are linked and not copied.
# If pip wants another version it removes the links, and leaves their targets alone.
cuda=("$checkout"/.venv/lib/python*/site-packages/{nvidia,pynvml.py,nvidia_*.dist-info})
[[ ! -d ${cuda[0]} ]] || cp --recursive --symbolic-link "${cuda[@]}" env/lib/python*/site-packages

case $how in
  wheel)
    pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
    package=$(echo dist/*.whl)
    refusal='extra, .\[onnx\]'
    ;;
  git)
    # A repository of its own, so that uncommitted changes are tested too.
    git init --quiet repository
    git -C "$checkout" --git-dir "$work/repository/.git" --work-tree . add --all
    git -C repository -c user.name=ca-sweep -c user.email= -c commit.gpgsign=false commit --quiet --message Snapshot
    package="ca-sweep[onnx,slurm] @ git+file://$work/repository"
    refusal='onnxruntime has no build for Python 3.15'
    ;;
  *) echo "say wheel or git" >&2; exit 2 ;;
esac
pip install --quiet --no-compile "$package"
rm -rf dist repository

expect "^$work/env/" "$(python -c 'import sweep; print(sweep.__file__)')"
expect "^ca-sweep $(pip show ca-sweep | sed -n 's/^Version: //p')$" "$(ca-sweep --version)"

# What bash offers on Tab at the end of these words.
offers() {
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  "$(complete -p ca-sweep | awk '{print $(NF - 1)}')" ca-sweep
  echo "${COMPREPLY[@]}"
}
eval "$(ca-sweep --show-completion)"
expect '^run report$' "$(offers ca-sweep r)"
expect '^--ratios$' "$(offers ca-sweep run --ra)"

ca-sweep run smoke "${@:2}" 2>progress.txt || { cat progress.txt >&2; exit 1; }
if grep -vE '^(Scanning |Training |[0-9]+ runs|Data: |  |yolo11n-)' progress.txt >&2; then echo "$how install: stray output" >&2; exit 1; fi
expect '^[0-9]+ done$' "$(ca-sweep status results/smoke)"
python - <<'END'
import pandas
scores = pandas.read_csv("results/smoke/runs.csv")["map50"]
assert (scores > 0.5).all(), f"the smoke runs have not learned: {scores}"
END
ticks=(ticks --data demo --seeds 0 --epochs 1 --imgsz 64 --set rows=CA+P2)
ca-sweep run "${ticks[@]}" >progress.txt 2>&1 || { cat progress.txt >&2; exit 1; }
expect '✓ \| ✓' "$(cat results/ticks/report.md)"
python - 2>progress.txt <<'END' || { cat progress.txt >&2; exit 1; }
import sweep
results = sweep.run(data="demo", ratios=8, seeds=0, epochs=1, imgsz=64)
assert list(results.runs["state"]) == ["done", "done"]
END
expect '15 runs' "$(ca-sweep plan coco --data demo)"  # it reads the bundled claims too
expect 'Wrote' "$(ca-sweep export results/smoke best)"
expect "$refusal" "$(ca-sweep export results/smoke best --format onnx 2>&1)"
echo "$how install: passed on $(python --version)"
