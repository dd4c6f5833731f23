# shellcheck shell=sh
# shellcheck disable=SC2034,SC2086,SC2154  # Variables are shared with other files, and lists are split on purpose.
# Stop a command as the kubelet stops a container: a signal, a grace period, and then SIGKILL.
#
# The scope is either the PID of one wrapper, for the command that it runs, or the word "container".

count_words() {
    echo $#
}

# find_sessions WRAPPER_PID
#
# Sets sessions to the wrapper's, and those that its descendants have started.
find_sessions() {
    sessions=$1 searched=''
    while [ "$sessions" != "$searched" ]; do
        searched=$sessions
        for folder in /proc/[0-9]*; do
            read_process "$folder" || continue
            listed "$session" "$sessions" && continue
            childs_session=$session
            if read_process "/proc/$parent" && listed "$session" "$sessions"; then
                sessions="$sessions $childs_session"
            fi
        done
    done
}

# Whether the process that was last read is one to stop. Our own scripts, other than a wrapper, are not.
in_scope() {
    if [ "$1" != container ]; then
        listed "$session" "$sessions"
    elif runs_script "$session" '' && ! runs_script "$session" wrapper; then
        return 1
    else
        in_container
    fi
}

# find_processes SCOPE
#
# Sets wrappers to their PIDs, hup_groups to the process groups of prompts and their foreground jobs, and term_groups
# to all other groups. A group is written -ID, as kill takes it. Sets idle_prompt if there is a prompt and no job.
find_processes() {
    wrappers='' hup_groups='' term_groups='' groups='' idle_prompt=''
    [ "$1" = container ] || find_sessions "$1"
    for folder in /proc/[0-9]*; do
        read_process "$folder" || continue
        in_scope "$1" || continue
        [ "$group" -gt 1 ] || continue
        if [ "$pid" = "$session" ] && runs_script "$pid" wrapper; then
            wrappers="$wrappers $pid"
        fi
        if is_prompt; then
            for each in "$group" "$foreground"; do
                if [ "$each" -gt 1 ] && ! listed "-$each" "$hup_groups"; then
                    hup_groups="$hup_groups -$each"
                fi
            done
        fi
        listed "-$group" "$groups" || groups="$groups -$group"
    done
    if [ "$hup_groups" ] && [ "$(count_words $groups)" = 2 ]; then
        idle_prompt=1
    fi
    # In a container that stays, a prompt's background jobs are left to the prompt, as when a terminal is closed.
    if [ "$hup_groups" ] && [ "$1" != container ]; then
        groups=-$1
    fi
    for each in $groups; do
        listed "$each" "$hup_groups" || term_groups="$term_groups $each"
    done
}

# Sets running to the PIDs that are left in those groups, and fails if there are none.
still_running() {
    running=
    for folder in /proc/[0-9]*; do
        read_process "$folder" || continue
        listed "-$group" "$hup_groups $term_groups" || continue
        # A wrapper on a terminal waits to be killed, since its exit would hang up on what is still cleaning up.
        if [ "$terminal" != 0 ] && listed "$pid" "$wrappers"; then
            continue
        fi
        [ "$state" = Z ] || running="$running $pid"
    done
    [ "$running" ]
}

# stop_processes SCOPE SECONDS
#
# Fails if a process is left, as one of another user may be.
stop_processes() {
    find_processes "$1"
    kill -USR1 $wrappers
    kill -HUP $hup_groups
    kill -TERM $term_groups
    kill -CONT $hup_groups $term_groups
    if ! wait_for_processes "$2"; then
        # The wrappers go last, so that they can reap their children. Process 1 of the container may never do so.
        for each in $running; do
            listed "$each" "$wrappers" || kill -KILL "$each"
        done
        wait_for_processes 1
    fi
    kill -KILL $hup_groups $term_groups
    # A trap may have started processes in groups of their own.
    if [ "$1" = container ] || [ ! "$hup_groups" ]; then
        find_processes "$1"
        kill -KILL $hup_groups $term_groups
    fi
    wait_for_processes 1
}
