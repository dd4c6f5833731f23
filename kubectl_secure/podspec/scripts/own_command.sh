# shellcheck shell=sh
# shellcheck disable=SC2086,SC2154,SC2317  # Lists are split on purpose, included functions set variables, traps call stop.
# The main process of a shell's container where exec is refused. It runs wrapper.sh itself, once, and stops it at the end.
#
# Usage: own_command MODE stays|ends GRACE_SECONDS SECONDS WRAPPER_COMMAND...
#
# The second word says what becomes of the container after the command. It stops after SECONDS, unless that is 0.
#
#   log         The command starts at once, with no stdin. Its output is written as log_records.sh says.
#   none        The command starts when a client has attached and says so. It has no stdin.
#   pipe        The same, and the client sends its stdin in frames. See pass_input.
#   terminal    The same, on the container's terminal.
#
# Until the command has started, variables have the prefix secure_, for the reason that wrapper.sh gives.
secure_mode=$1 secure_container=$2 secure_grace=$3 secure_seconds=$4
shift 4

# The wrapper waits for any process that has its stdout on descriptor 1 or 2. So ours is on 3, as our stderr is on 9.
exec 3>&1 >/dev/null

# Answers each line until the client says "start". So no output is lost, and nothing runs if the attach is refused.
wait_for_client() {
    while read -r secure_line; do
        [ "$secure_line" = start ] && return
        echo >&3
        echo >&9
    done
    return 1
}

has_programs() {
    for secure_program; do
        if ! command -v "$secure_program"; then
            echo "without exec, the image needs $secure_program" >&9
            return 1
        fi
    done
}

# Keeps this subshell's descriptors open until the container ends.
suspend_self() {
    read_process /proc/self
    kill -STOP "$pid"
}

# A frame is a line with a size, and then that many bytes. The line "end" follows the last. An attach that closes is
# therefore never taken for the end of the input, and the command cannot act on half of it.
pass_input() {
    trap suspend_self TERM
    input='' whole_blocks=''
    dd iflag=fullblock count=0 </dev/null && whole_blocks=1
    while read -r size; do
        if [ "$size" = end ]; then
            input=end
            exec >/dev/null
            continue
        fi
        input=data
        if [ "$whole_blocks" ]; then
            dd iflag=fullblock bs="$size" count=1 || break
        else
            dd ibs=1 obs="$size" count="$size" || break
        fi
    done
    # The client has gone. In a container that stays, a command runs on unless it was sent only a part of its input.
    if [ "$secure_container" = ends ] || [ "$input" = data ]; then
        kill $$
        suspend_self
    fi
}

run_wrapper() {
    trap : HUP INT QUIT TERM
    # A session of its own, as an exec has, so that the command's `kill 0` does not stop us. It would lose a terminal.
    if [ "$secure_mode" != terminal ] && command -v setsid >/dev/null; then
        set -- setsid "$@"
    fi
    (KUBECTL_SECURE_MAIN_PID=$$ exec "$@" >&3 2>&9 3>&- 4>&- 9>&-)
    [ "$secure_container" = stays ] || kill $$
}

# Fails if the command was not started.
run_command() {
    if [ "$secure_mode" = log ]; then
        has_programs dd od awk || return
        exec 4>&3
        {
            exec 3>&1 >/dev/null
            {
                exec 9>&1 >/dev/null
                run_wrapper "$@" </dev/null
            } | write_log_records err 3>&-
        } | write_log_records out
        return 0
    fi
    wait_for_client || return
    # shellcheck disable=SC2259  # With no input, pass_input only waits for the client to go.
    case $secure_mode in
    terminal) run_wrapper "$@" ;;
    none) pass_input | run_wrapper "$@" </dev/null ;;
    pipe)
        has_programs dd || return
        pass_input | run_wrapper "$@"
        ;;
    esac
    return 0
}

# Sets wrappers, others and scripts to the PIDs in this container, apart from this one. Sets prompt_groups to the process
# groups of prompts and their foreground jobs.
find_others() {
    wrappers='' others='' scripts='' prompt_groups=''
    for folder in /proc/[0-9]*; do
        read_process "$folder" || continue
        if [ "$pid" = $$ ] || [ "$state" = Z ] || ! in_container; then
            continue
        elif runs_script "$pid" wrapper; then
            wrappers="$wrappers $pid"
        elif runs_script "$pid" own_command; then
            scripts="$scripts $pid"
        else
            others="$others $pid"
            is_prompt && prompt_groups="$prompt_groups $group $foreground"
        fi
    done
}

still_running() {
    find_others
    # What writes the log ends by itself, once it has written the last of the output.
    [ "$others" ] || { [ "$secure_mode" = log ] && [ "$scripts" ]; }
}

# As stop_processes.sh does. That goes by sessions and process groups, and here the command may share ours.
stop() {
    trap '' TERM
    find_others
    hup='' term=''
    for each in $others; do
        read_process "/proc/$each" || continue
        if listed "$group" "$prompt_groups"; then
            hup="$hup $each"
        else
            term="$term $each"
        fi
    done
    kill -USR1 $wrappers
    kill -TERM $scripts $term
    kill -HUP $hup
    kill -CONT $hup $term
    wait_for_processes "$secure_grace"
    kill -KILL $others $wrappers
    kill -KILL $scripts
}

trap stop EXIT
trap 'exit 0' TERM

# A shell runs no trap while a command is in the foreground, and a command in the background ignores Ctrl-C for good.
# So the inner subshell starts in the foreground and kills its parent, which lets this process go on.
(
    (
        read -r _ _ _ secure_parent _ </proc/self/stat
        kill -KILL "$secure_parent"
        run_command "$@" || kill $$
    )
    :
)

trap '' INT QUIT
if [ "$secure_seconds" = 0 ]; then
    idle
else
    idle "$secure_seconds"
fi
