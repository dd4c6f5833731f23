#!/bin/sh
# Install this checkout as a kubectl plugin, in a virtual environment of its own.
set -eu

usage() {
    cat <<END
Usage: ./install.sh [--prefix DIR] [--with nomad] [--demo]

  --prefix DIR    install as DIR/bin/kubectl-secure (default: \$PREFIX, or else ~/.local)
  --with nomad    add \`kubectl secure nomad\`; later installs keep it
  --demo          then try it on a throw-away cluster (needs Debian, root and micromamba)
  --print-python  only print the Python that would be used; set PYTHON to choose one

To uninstall, remove DIR/bin/kubectl-secure, DIR/bin/kubectl-secure-nomad and DIR/lib/kubectl-secure.
END
}

fail() {
    echo "install.sh: $2" >&2
    exit "$1"
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        set -- "$PYTHON"
    else
        set -- python3 python3.14 python3.13 python3.12 python3.11 python3.10 python
    fi
    for candidate; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 10))' >/dev/null 2>&1; then
            command -v "$candidate"
            return
        fi
    done
    fail 69 "found no Python 3.10 or later (tried $*). Install one, or set PYTHON to its path."
}

prefix=${PREFIX:-$HOME/.local}
demo=false
nomad=false
while [ $# -gt 0 ]; do
    case $1 in
        --prefix) prefix=${2:-}; [ $# -lt 2 ] || shift ;;
        --prefix=*) prefix=${1#*=} ;;
        --with | --with=*)
            if [ "$1" = --with ]; then extra=${2:-}; [ $# -lt 2 ] || shift; else extra=${1#*=}; fi
            [ "$extra" = nomad ] || fail 64 "--with takes only nomad."
            nomad=true ;;
        --demo) demo=true ;;
        --print-python) find_python; exit ;;
        -h | --help) usage; exit ;;
        *) fail 64 "unknown argument $1. See ./install.sh --help." ;;
    esac
    shift
done
[ -n "$prefix" ] || fail 64 "--prefix needs a folder."

python=$(find_python)
checkout=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
mkdir -p -- "$prefix/bin" "$prefix/lib/kubectl-secure" || fail 73 "cannot write to $prefix. Choose another with --prefix."
prefix=$(CDPATH='' cd -- "$prefix" && pwd)
link=$prefix/bin/kubectl-secure
[ ! -d "$link" ] || fail 73 "$link is a folder. Move it away."
# An upgrade removes the environment that an earlier link points into.
case $(readlink "$link-nomad" || true) in */lib/kubectl-secure/venv.*) nomad=true ;; esac
set -- "$checkout"
if $nomad; then
    [ ! -d "$link-nomad" ] || fail 73 "$link-nomad is a folder. Move it away."
    set -- "$@" "$checkout/plugins/nomad"
fi

# A virtual environment cannot be moved, so each install gets a new one, and the link changes only once it works.
venv=$(mktemp -d "$prefix/lib/kubectl-secure/venv.XXXXXX")
trap '[ "$(readlink "$link")" = "$venv/bin/kubectl-secure" ] || rm -rf "$venv" "$link.new"' EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM
chmod 755 "$venv"

echo "Installing kubectl-secure into $prefix..."
"$python" -m venv "$venv" || fail 69 "$python cannot make a virtual environment. On Debian, install python3-venv."
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --compile "$@" ||
    fail 69 "pip failed. Any earlier install is untouched."
"$venv/bin/kubectl-secure" --help >/dev/null || fail 69 "the new install does not run. Any earlier one is untouched."
if $nomad; then
    "$venv/bin/kubectl-secure-nomad" --help >/dev/null || fail 69 "the Nomad plugin does not run. Any earlier install is untouched."
fi
ln -sf "$venv/bin/kubectl-secure" "$link.new"
mv -f "$link.new" "$link"
if $nomad; then
    ln -sf "$venv/bin/kubectl-secure-nomad" "$link.new"
    mv -f "$link.new" "$link-nomad"
fi
for old in "$prefix"/lib/kubectl-secure/venv.*; do
    [ "$old" = "$venv" ] || rm -rf "$old"
done

echo "Installed $link"
case :$PATH: in
    *:"$prefix/bin":* | *:"$prefix/bin/":*) ;;
    *) printf 'kubectl will not find it until that folder is on PATH:\n  export PATH="%s:$PATH"\n' "$prefix/bin" ;;
esac

if $demo; then
    echo
    cd "$checkout"
    exec "$venv/bin/python" -B -m tests.cluster demo
fi
