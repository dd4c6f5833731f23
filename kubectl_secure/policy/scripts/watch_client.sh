# shellcheck shell=sh
# shellcheck disable=SC2086,SC2154  # Lists are split on purpose, and read_process sets the variables.
# A command that reads the client's stdin cannot tell a disconnect from the end of its input. So the client holds the
# stdin of this second exec, and never writes to it. When it closes, the client has finished or has gone.
#
# Usage: watch_client WRAPPER_PID NONCE GRACE_SECONDS
wrapper=$1 name="wrapper $2" readers='' writer=''
echo
read -r _
runs_script "$wrapper" "$name" || exit 0
read_process "/proc/$wrapper"
on_terminal=$terminal
discard_output "$wrapper"

if [ "$on_terminal" = 0 ]; then
    pause=0.05
    while runs_script "$wrapper" "$name" && { sleep $pause || sleep 1; }; do
        pause=1
    done
    kill -KILL $readers
    wait
    exit 0
fi

has_command() {
    for folder in /proc/[0-9]*; do
        read_process "$folder" && [ "$parent" = "$wrapper" ] && return
    done
}

# A terminal's output cannot be discarded. The command runs on until the terminal is full, which shows in that a write
# of our own blocks. It would then wait for ever, so it is stopped.
pause=0.05
while { sleep $pause || sleep 1; } && runs_script "$wrapper" "$name"; do
    if ! has_command; then
        kill -KILL "$wrapper"
    elif [ "$writer" ] && kill -0 "$writer"; then
        stop_processes "$wrapper" "$3"
    else
        printf '\0' >"/proc/$wrapper/fd/1" &
        writer=$! pause=2
    fi
done
kill -KILL $writer
wait
