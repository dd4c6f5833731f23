# shellcheck shell=sh

# discard_output PID
#
# When a client disconnects, the runtime stops reading the output of its exec, and the command blocks as soon as the
# pipe is full. This reads the pipes of the wrapper with that PID instead, and adds the readers' PIDs to $readers.
# A terminal cannot be read from inside the container, so it is left alone.
discard_output() {
    # SIGUSR1 tells the wrapper to report no exit code, so that lost output can never pass for success.
    kill -USR1 "$1"
    for pipe in "/proc/$1/fd/1" "/proc/$1/fd/9"; do
        if [ ! -c "$pipe" ]; then
            cat "$pipe" >/dev/null &
            readers="$readers $!"
        fi
    done
}
