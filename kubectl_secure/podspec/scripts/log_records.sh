# shellcheck shell=sh

# write_log_records out|err
#
# Copies stdin to descriptor 4, the container's stdout. A log merges stdout with stderr, holds back an unfinished line,
# drops the \r of \r\n and may be rotated. So each piece of output is written as a line of its own:
#
#   out 0| a whole line
#   err 13+ the start of a line, in which %0D is a carriage return
#
# The number counts the stream's bytes before the piece. A line is short and is written at once, so no two are mixed.
write_log_records() {
    # The command's last output comes after the signal that stops it.
    trap '' TERM
    offset=0 previous=''
    while [ "$offset" != "$previous" ]; do
        previous=$offset
        # dd returns what one read gives, and od would wait for more.
        offset=$(dd bs=65536 count=1 | od -An -v -tu1 | awk -v stream="$1" -v offset="$offset" '
            function put(ending) {
                printf "%s %.0f%s %s\n", stream, offset, ending, text
                fflush()
                offset += count
                count = 0
                text = ""
            }
            BEGIN {
                for (byte = 0; byte < 256; byte++) {
                    spelling[byte] = sprintf(byte < 32 || byte > 126 || byte == 37 ? "%%%02X" : "%c", byte)
                }
            }
            {
                for (field = 1; field <= NF; field++) {
                    count++
                    if ($field == 10) put("|")
                    else text = text spelling[$field]
                }
                if (count >= 1000) put("+")
            }
            END {
                if (count) put("+")
                printf "%.0f", offset >"/dev/stderr"
            }' 2>&1 >&4)
    done
}
