#!/bin/sh
# Install the kubectl plugin: this checkout in a virtual environment of its own, or a release archive.
set -eu

usage() {
    cat <<END
Usage: ./install.sh [--prefix DIR] [--with nomad] [--demo]
       ./install.sh [--prefix DIR] --archive FILE [--sha256 SUM]
       ./install.sh [--prefix DIR] --uninstall

  --prefix DIR    install in DIR/bin (default: \$PREFIX, or else ~/.local)
  --with nomad    add \`kubectl secure nomad\`; later installs keep it
  --demo          then try it on a throw-away cluster (needs Debian, root and
                  micromamba)
  --archive FILE  install a release archive, which needs no Python
  --sha256 SUM    the archive's checksum (default: the one in FILE.sha256)
  --uninstall     remove the programs, but not configuration or credentials
  --print-python  only print the Python that would be used; PYTHON chooses one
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
        set -- python3 python3.15 python3.14 python3.13 python3.12 python3.11 python3.10 python
    fi
    for candidate; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 10))' >/dev/null 2>&1; then
            command -v "$candidate"
            return
        fi
    done
    fail 69 "found no Python 3.10 or later (tried $*). Install one, or set PYTHON to its path."
}

is_ours() {
    case $(readlink "$bin/$1" || true) in
        */lib/kubectl-secure/venv.* | */lib/kubectl-secure/release.*) ;;
        *) return 1 ;;
    esac
}

remove_installs_except() {
    for old in "$lib"/venv.* "$lib"/release.*; do
        [ "$old" = "$1" ] || rm -rf -- "$old"
    done
}

uninstall() {
    if [ ! -d "$lib" ] && ! is_ours kubectl-secure; then
        echo "Nothing that install.sh made is in $prefix. If it is elsewhere, give --prefix."
        return
    fi
    for program in kubectl-secure kubectl_complete-secure kubectl-secure-nomad; do
        ! is_ours "$program" || rm -f -- "$bin/$program"
    done
    remove_installs_except ''
    rmdir -- "$lib" 2>/dev/null || true
    cat <<END
Removed kubectl-secure from $prefix.
Any configuration and credentials are left as they were, in the keyring and in:
  ${XDG_CONFIG_HOME:-$HOME/.config}/kubectl-secure
  ${XDG_STATE_HOME:-$HOME/.local/state}/kubectl-secure
A kubeconfig user that calls kubectl-secure cannot log in until it is back.
END
}

verify_archive() {
    [ -f "$archive" ] && [ -r "$archive" ] || fail 66 "cannot read the archive $archive."
    if [ -z "$checksum" ]; then
        [ -r "$archive.sha256" ] || fail 66 "found no $archive.sha256. Put it there, or give --sha256."
        read -r checksum _ <"$archive.sha256" || true
    fi
    if command -v sha256sum >/dev/null; then
        actual=$(sha256sum <"$archive")
    elif command -v shasum >/dev/null; then
        actual=$(shasum -a 256 <"$archive")
    else
        fail 69 "sha256sum or shasum is needed to verify the archive."
    fi
    [ "${actual%% *}" = "$(printf %s "$checksum" | tr A-F a-f)" ] ||
        fail 65 "the checksum of $archive is ${actual%% *}, not '$checksum'. Nothing was changed."
}

unpack_archive() {
    mkdir "$new/bin"
    tar -xzf - -C "$new/bin" --no-same-owner --strip-components 1 <"$archive" ||
        fail 65 "cannot unpack $archive. Any earlier install is untouched."
}

install_checkout() {
    set -- "$checkout"
    ! $nomad || set -- "$@" "$checkout/plugins/nomad"
    "$python" -m venv "$new" || fail 69 "$python cannot make a virtual environment. On Debian, install python3-venv."
    "$new/bin/python" -m pip install --quiet --disable-pip-version-check --compile "$@" ||
        fail 69 "pip failed. Any earlier install is untouched."
}

prefix=${PREFIX:-$HOME/.local}
archive=
checksum=
demo=false
nomad=false
removing=false
while [ $# -gt 0 ]; do
    flag=${1%%=*}
    case $flag in
        --prefix | --with | --archive | --sha256)
            if [ "$1" = "$flag" ]; then value=${2:-}; [ $# -lt 2 ] || shift; else value=${1#*=}; fi
            [ -n "$value" ] || fail 64 "$flag needs a value. See ./install.sh --help." ;;
        *) flag=$1 ;;
    esac
    case $flag in
        --prefix) prefix=$value ;;
        --with) [ "$value" = nomad ] || fail 64 "--with takes only nomad."; nomad=true ;;
        --archive) archive=$value ;;
        --sha256) checksum=$value ;;
        --demo) demo=true ;;
        --uninstall) removing=true ;;
        --print-python) find_python; exit ;;
        -h | --help) usage; exit ;;
        *) fail 64 "unknown argument $1. See ./install.sh --help." ;;
    esac
    shift
done
# A shell leaves the tilde of --prefix=~/x alone.
case $prefix in /*) ;; \~ | \~/*) prefix=$HOME${prefix#?} ;; *) prefix=$PWD/${prefix#./} ;; esac
bin=${prefix%/}/bin
lib=${prefix%/}/lib/kubectl-secure

if $removing; then
    if $demo || $nomad || [ -n "$archive$checksum" ]; then fail 64 "--uninstall goes only with --prefix."; fi
    uninstall
    exit
fi
if [ -n "$archive" ]; then
    if $demo || $nomad; then fail 64 "--demo and --with install from a checkout, not from --archive."; fi
    ! is_ours kubectl-secure-nomad ||
        fail 64 "an archive has no Nomad plugin, and this install has. Upgrade from a checkout, or --uninstall first."
    verify_archive
    kind=release
else
    [ -z "$checksum" ] || fail 64 "--sha256 goes with --archive."
    checkout=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
    [ -f "$checkout/pyproject.toml" ] || fail 64 "$checkout is not a checkout. Give --archive FILE."
    python=$(find_python)
    # An upgrade removes the environment that an earlier link points into.
    ! is_ours kubectl-secure-nomad || nomad=true
    kind=venv
fi
programs='kubectl-secure kubectl_complete-secure'
! $nomad || programs="$programs kubectl-secure-nomad"
for program in $programs; do
    [ ! -d "$bin/$program" ] || fail 73 "$bin/$program is a folder. Move it away."
done
mkdir -p "$bin" "$lib" && [ -w "$bin" ] && [ -w "$lib" ] || fail 73 "cannot write to $prefix. Choose another with --prefix."

# A virtual environment cannot be moved, so each install gets a new folder, and the links change only once it works.
new=$(mktemp -d "$lib/$kind.XXXXXX")
pending=$bin/kubectl-secure.new
trap '[ "$(readlink "$bin/kubectl-secure")" = "$new/bin/kubectl-secure" ] || rm -rf "$new" "$pending"' EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM
chmod 755 "$new"

echo "Installing kubectl-secure into $prefix..."
if [ -n "$archive" ]; then unpack_archive; else install_checkout; fi
for program in $programs; do
    case $program in
        kubectl_complete-*) [ -x "$new/bin/$program" ] ;;
        *) "$new/bin/$program" --help >/dev/null ;;
    esac || fail 69 "the new $program does not run. Any earlier install is untouched."
done
for program in $programs; do
    ln -sf "$new/bin/$program" "$pending"
    mv -f "$pending" "$bin/$program"
done
remove_installs_except "$new"

echo "Installed $bin/kubectl-secure"
case :$PATH: in
    *:"$bin":* | *:"$bin/":*) ;;
    *) printf 'kubectl will not find it until that folder is on PATH:\n  export PATH="%s:$PATH"\n' "$bin" ;;
esac

if $demo; then
    echo
    cd "$checkout"
    exec "$new/bin/python" -B -m tests.harness.cluster demo
fi
