# shellcheck shell=sh
# shellcheck disable=SC2034,SC2086  # Callers use the variables, and lists of numbers are split on purpose.
# Reading /proc with shell builtins, since an image may have no ps.

# listed WORD LIST
listed() {
    case " $2 " in
    *" $1 "*) return 0 ;;
    *) return 1 ;;
    esac
}

# read_process /proc/PID
#
# Sets pid, state, parent, group, session, terminal (0 for none), foreground (the terminal's foreground group) and
# ignored (a mask of signals). Fails if the process has gone.
read_process() {
    read -r line <"$1/stat" || return
    pid=${line%% *}
    set -- ${line##*) }
    state=$1 parent=$2 group=$3 session=$4 terminal=$5 foreground=$6 ignored=${31}
}

# runs_script PID NAME
#
# Whether the process runs the script of ours with that name. The first line of each script gives its name.
runs_script() {
    line=
    read -r line <"/proc/$1/cmdline"
    case $line in
    *": kubectl-secure $2"*) return 0 ;;
    *) return 1 ;;
    esac
}

# Whether the process that was last read is in this container. An ephemeral container also sees its target's
# processes, and those have another mount namespace.
# shellcheck disable=SC3013  # Every sh has -ef, and POSIX has had it since 2024.
in_container() {
    [ $$ = 1 ] || [ "/proc/$pid/ns/mnt" -ef /proc/$$/ns/mnt ]
}

# Whether the process that was last read is an interactive shell. That ignores SIGTSTP, which is bit 20 of the mask.
is_prompt() {
    [ "$terminal" != 0 ] && [ $((ignored & 524288)) != 0 ] && [ "$group" != "$session" ]
}

# signal_main SIGNAL
#
# Signals the main process of this container, if it is one that we added. Fails otherwise.
signal_main() {
    for folder in /proc/[0-9]*; do
        if read_process "$folder" && [ "$pid" = "$session" ] && in_container && runs_script "$pid" main; then
            kill "-$1" "$pid"
            return
        fi
    done
    return 1
}
