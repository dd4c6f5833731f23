# shellcheck shell=sh
# Stop one command, or with the scope "container" all of them. Exits with 1 if a process is left.
#
# Usage: stop_command SCOPE GRACE_SECONDS [NONCE]
echo
# The PID may have passed to another process. A wrapper that has gone may have left processes in its session.
if [ -e "/proc/$1" ] && ! runs_script "$1" "wrapper $3"; then
    exit 0
fi
stop_processes "$1" "$2" || exit 1
