# shellcheck shell=sh
# shellcheck disable=SC2086  # The list of readers is split on purpose.
# Runs the user's command so that its streams are exact.
#
# The runtime loses stdin that is sent before the process exists, and can drop the end of the output while it reports
# success. So this prints a mark when it is ready, runs the command, prints the mark and the exit code on each stream,
# and stays until the client has read them.
#
# Usage: wrapper NONCE none|pipe|COLUMNSxROWS LINGER_SECONDS DEFAULT_HOME [COMMAND...]
#
# The second word says what the command's stdin is. Until the command has ended, variables have the prefix secure_,
# since assigning to one of the container's own would change what the command inherits.
secure_nonce=$1 secure_stdin=$2 secure_linger=$3 secure_home=$4 secure_released='' secure_timer='' secure_watcher=''
shift 4
# The process that has the container's variables as they were given. That is own_command.sh, if it started this one.
secure_first=${KUBECTL_SECURE_MAIN_PID:-$$}
unset KUBECTL_SECURE_MAIN_PID

trap : HUP INT QUIT TERM
# The client has gone or is stopping the command, so nobody waits for the exit code.
trap 'secure_released=1; kill -KILL $secure_timer' USR1

# The first byte is spelled in octal, so that a command such as ps cannot print the mark.
print_mark() {
    printf '\376%s%08d' "$secure_nonce" "$1"
    [ -t 1 ] || printf '\376%s%08d' "$secure_nonce" "$1" >&9
}

# Whether a process that the command left in the background still has our stdout or stderr.
# shellcheck disable=SC3013  # Every sh has -ef, and POSIX has had it since 2024.
output_is_shared() {
    for descriptor in /proc/[0-9]*/fd/[12]; do
        case $descriptor in /proc/$$/*) continue ;; esac
        if [ "$descriptor" -ef /proc/$$/fd/1 ] || [ "$descriptor" -ef /proc/$$/fd/9 ]; then
            return 0
        fi
    done
    return 1
}

if [ -t 0 ]; then
    stty cols "${secure_stdin%x*}" rows "${secure_stdin#*x}"
fi
if [ $# = 0 ]; then
    set -- sh
    command -v bash >/dev/null && set -- bash
fi
# The runtime gives a user with no passwd entry the home folder /.
if [ "$secure_home" ]; then
    [ "$HOME" = / ] && export HOME="$secure_home"
    export USER="${USER-nonroot}"
fi

# A shell changes some variables, and dash drops those with names such as my.key. env hands them to the command as the
# container has them. Below, each variable is one line, with the byte 377, which no UTF-8 text has, for its newlines.
set -f
unset SHLVL
IFS='
'
secure_count=$# secure_kept=''
for secure_entry in $(tr '\012\000' '\377\012' <"/proc/$secure_first/environ"); do
    case ${secure_entry%%=*} in
    [0-9]* | *[!A-Za-z0-9_]* | BASH* | IFS | LINENO | OLDPWD | OPTIND | PPID | PS[1-4] | PWD | RANDOM | SECONDS) ;;
    SHELLOPTS | SHLVL | TMOUT) ;;
    *) continue ;;
    esac
    secure_kept=${secure_kept:-$(env)}
    case $IFS$secure_kept$IFS in
    "$IFS$IFS" | *"$IFS$secure_entry$IFS"*) continue ;;
    esac
    # The dot keeps the newlines at the end of a value.
    secure_entry=$(printf %s. "$secure_entry" | tr '\377' '\012')
    if [ $# = $secure_count ]; then
        # env would take a program with = in its name for a variable.
        case $1 in *=*) set -- nice -n 0 "$@" ;; esac
    fi
    set -- "${secure_entry%.}" "$@"
done
[ $# = $secure_count ] || set -- env -- "$@"
IFS="$IFS "

exec 8<&0
if [ "$secure_stdin" = none ]; then
    # The client sends nothing, so the end of its stdin means that it has gone. Otherwise see watch_client.sh.
    (
        readers=
        trap '' HUP INT QUIT TERM
        trap 'kill -KILL $readers $!; wait; exit' USR2
        read -r _
        discard_output $$
        wait
    ) <&8 >/dev/null 9>&- &
    secure_watcher=$!
    exec </dev/null
fi

print_mark $$
[ "$secure_released" ] || (exec "$@" 2>&9 8<&- 9>&-)
code=$?
# Descriptor 7 shows watch_client.sh that the command has ended.
exec 7</dev/null

# A filter such as `tee` may still be writing the command's last output. A daemon never ends, so the wait is 2 s at most.
set +f
tries=0
while [ ! -t 1 ] && [ $tries -lt 20 ] && output_is_shared && sleep 0.1; do
    tries=$((tries + 1))
done

if [ ! "$secure_released" ]; then
    print_mark $code
    if [ "$secure_stdin" = pipe ]; then
        # Unread stdin can hang the runtime.
        cat >/dev/null
    fi
    if command -v sleep >/dev/null; then
        sleep "$secure_linger" &
        secure_timer=$!
        [ "$secure_released" ] || wait $!
        kill -KILL $!
    else
        read -r _ <&8
    fi
elif [ -t 0 ]; then
    # Leaving now would send SIGHUP to the command's children, which may still be cleaning up.
    while read -r _; do :; done
fi

# Process 1 may never reap an orphan, so this one waits for its children.
secure_timer=
trap '' USR1 TERM
exec >&- 9>&-
kill -USR2 $secure_watcher
wait
