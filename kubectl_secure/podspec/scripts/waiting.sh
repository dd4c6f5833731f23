# shellcheck shell=sh

# Sets now, in hundredths of a second. The 1 keeps a fraction such as 08 from being read as octal.
read_clock() {
    read -r now _ </proc/uptime
    now=$((${now%.*} * 100 + 1${now#*.}))
}

# wait_for_processes SECONDS
#
# Waits until still_running, which the script defines, fails. Fails if the time is up first.
wait_for_processes() {
    read_clock
    deadline=$((now + $1 * 100))
    while still_running; do
        read_clock
        [ "$now" -lt "$deadline" ] || return
        sleep 0.05 || sleep 1
    done
}
