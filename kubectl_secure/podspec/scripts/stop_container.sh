# shellcheck shell=sh
# Ask the main process of a container that we added to stop it. Exits with 1 if there is no such process.
#
# Usage: stop_container USR2|TERM    USR2 if the client still reads the command's output.
echo
signal_main "$1" || exit 1
# The main process kills this one last, which tells the client that all has stopped.
read -r _
