# shellcheck shell=sh
# shellcheck disable=SC2086,SC2154,SC2317  # Lists are split on purpose, find_processes sets wrappers, traps call stop.
# The main process of a container that we add. It only waits: the user's command is started by an exec.
# Whatever ends the container, this process is the one that signals the command, so the command is signalled once.
#
# Usage: main GRACE_SECONDS stdin FIRST_LEASE LEASE    Until stdin closes, or no line arrives on it within a lease.
#        main GRACE_SECONDS sleep [SECONDS]            For that long, or until it is told to stop.
grace=$1
readers=
connected=

stop() {
    trap '' TERM USR2
    if [ ! "$connected" ]; then
        find_processes container
        for wrapper in $wrappers; do
            discard_output "$wrapper"
        done
    fi
    stop_processes container "$grace"
    # Where process 1 is another container's, our processes do not end with this one, and may never be reaped.
    if [ $$ != 1 ]; then
        for folder in /proc/[0-9]*; do
            if read_process "$folder" && in_container && runs_script "$pid" stop; then
                kill -KILL "$pid"
            fi
        done
        kill -KILL $readers
        kill -TERM -$$
        wait
    fi
}

trap stop EXIT
trap 'exit 0' TERM
# From a client that still reads the command's output.
trap 'connected=1; exit 0' USR2

if [ "$2" = stdin ]; then
    # A client that dies before it attaches, or drops off the network, sends no EOF. dash has no `read -t`, so a
    # subshell counts down, and each line restarts the count.
    trap '' USR1
    (
        left=$3 lease=$4
        trap 'left=$lease' USR1
        trap exit TERM
        while [ "$left" -gt 0 ]; do
            sleep 10
            [ $? = 127 ] && exit
            left=$((left - 10))
        done
        kill $$
    ) &
    while read -r _; do
        kill -USR1 $!
    done
else
    idle "$3"
fi
