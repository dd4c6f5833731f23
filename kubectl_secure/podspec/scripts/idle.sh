# shellcheck shell=sh

# idle [SECONDS]
#
# Does nothing for that long, or for ever. The sleep is in the background, so that a trap runs at once.
idle() {
    if [ "$1" ]; then
        sleep "$1" &
        wait $!
        return
    fi
    while :; do
        sleep 3600 &
        wait $!
        [ $? = 127 ] && exit 127
    done
}
