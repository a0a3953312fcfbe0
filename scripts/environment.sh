# Sourced by the scripts here. `prepare [EXTRA]` leaves $venv with the project installed in it.
# PYTHON chooses the interpreter, and OMEGA_VENV the folder.

root=$(cd "$(dirname "$0")/.." && pwd)
venv=${OMEGA_VENV:-$root/.venv}
case $venv in /*) ;; *) venv=$PWD/$venv ;; esac

find_python() {
    for python in ${PYTHON:-python3 python3.13 python3.12 python3.11 python}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return
        fi
    done
    echo "omega-monitor needs Python 3.11 or later: install it, or set PYTHON to its path." >&2
    exit 1
}

prepare() {
    stamp=$venv/installed-${1:-base}
    wanted=$(echo "$root" | cat - "$root/pyproject.toml" "$root/constraints.txt" | cksum)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing into $venv, once..." >&2
        if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
            find_python
            "$python" -m venv "$venv" >&2
        fi
        (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --constraint constraints.txt --editable ".${1:+[$1]}" >&2)
        echo "$wanted" >"$stamp"
    fi
    PATH=$venv/bin:$PATH
}
