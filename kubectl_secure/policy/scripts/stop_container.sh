# shellcheck shell=sh
# shellcheck disable=SC2154  # read_process sets the variables.
# Ask the main process of a container that we added to stop it. Exits with 1 if there is no such process.
#
# Usage: stop_container USR2|TERM    USR2 if the client still reads the command's output.
for folder in /proc/[0-9]*; do
    if read_process "$folder" && [ "$pid" = "$session" ] && in_container && runs_script "$pid" main; then
        echo
        kill "-$1" "$pid"
        # The main process kills this one last, which tells the client that all has stopped.
        read -r _
        exit 0
    fi
done
exit 1
