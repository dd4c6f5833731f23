# shellcheck shell=sh
# The first lines of every script.

# The shell's own messages, such as "Killed", must not reach the user. Descriptor 9 keeps the real stderr.
exec 9>&2 2>/dev/null

# bash takes its options from the container's SHELLOPTS variable, and a time-out for `read` from TMOUT.
set +aefuvxC
unset TMOUT
