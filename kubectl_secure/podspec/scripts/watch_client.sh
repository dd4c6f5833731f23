# shellcheck shell=sh
# shellcheck disable=SC2086,SC2154  # Lists are split on purpose, and the included functions set the variables.
# A command that reads the client's stdin cannot tell a disconnect from the end of its input. So the client also holds
# the stdin of this second exec. When that closes, the client has finished or has gone. Until then it sends these lines:
#
#   data    It has sent some input.
#   end     The server has received all of the input.
#   stop    It is stopping the command.
#
# Usage: watch_client WRAPPER_PID NONCE GRACE_SECONDS stays|ends    The last word says what becomes of the container.
wrapper=$1 name="wrapper $2" grace=$3 container=$4 input='' readers='' writer=''

has_wrapper() {
    runs_script "$wrapper" "$name"
}

has_command() {
    has_wrapper && [ ! -e "/proc/$wrapper/fd/7" ]
}

# While this has the command's stdin open for writing, the command sees no EOF, and cannot act on half of its input.
# `command` keeps a failed redirection from ending the script.
if has_command && [ ! -c "/proc/$wrapper/fd/0" ]; then
    command exec 6>"/proc/$wrapper/fd/0"
fi
echo
while read -r said; do
    input=$said
    if [ "$input" = end ]; then
        exec 6>&-
    fi
done

has_wrapper || exit 0
if ! has_command; then
    kill -USR1 "$wrapper"
    exit 0
fi

if [ "$container" = ends ]; then
    signal_main TERM
elif [ ! -c "/proc/$wrapper/fd/1" ]; then
    # A command that was sent no input runs on. One that was sent only a part can never finish its work.
    if [ ! "$input" ]; then
        exec 6>&-
    fi
    discard_output "$wrapper"
    if [ "$input" = data ]; then
        stop_processes "$wrapper" "$grace"
    fi
else
    # A terminal's output cannot be discarded. The command runs on until the terminal is full, which shows in that a
    # write of our own blocks. It would then wait for ever, so it is stopped. So is a prompt with nothing left to do.
    kill -USR1 "$wrapper"
    while has_command && sleep 2; do
        find_processes "$wrapper"
        if [ "$idle_prompt" ] || { [ "$writer" ] && kill -0 "$writer"; }; then
            stop_processes "$wrapper" "$grace"
        else
            printf '\0' >"/proc/$wrapper/fd/1" &
            writer=$!
        fi
    done
    has_wrapper && kill -KILL "$wrapper"
fi

pause=0.05
while has_wrapper && { sleep $pause || sleep 1; }; do
    pause=1
done
kill -KILL $readers $writer
wait
