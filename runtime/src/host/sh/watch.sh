# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# The process beside a command that keeps its deadline, bounds its output files and passes on their latest lines.
#
# A watcher begins with a quarter of a second's sleep, so quick commands in a row share one: while it sleeps, each adds
# itself to the file $k_handover, and the watcher takes up the last. If that has ended too, so does the watcher.

k_watchers=0
k_handover=''

# It holds the file as descriptor 6 until it wakes, and can read it then even if a command has emptied /tmp.
k_is_watcher_asleep() {
    # shellcheck disable=SC3013 # Every shell has -ef.
    [ -n "$k_handover" ] && [ "/proc/$k_watcher/fd/6" -ef "$k_handover" ]
}

k_begin_watch() {
    if k_is_watcher_asleep; then
        echo "$k_deadline:$k_live:$k_at" >>"$k_handover" && k_is_watcher_asleep && return
        k_stop_watcher
    fi
    k_watchers=$((k_watchers + 1))
    k_handover=${k_temp:+$k_temp/$k_watchers.handover}
    { k_start_watcher; } 6<>"$k_handover" || { k_handover='' && k_start_watcher; }
}

k_start_watcher() {
    k_watch >/dev/null 4<&- &
    k_watcher=$!
}

k_end_watch() {
    echo ended >>"$k_at" && k_is_watcher_asleep || k_stop_watcher
}

k_stop_watcher() {
    k_handover=''
    kill "$k_watcher"
    # A lost link interrupts the wait.
    until wait "$k_watcher" || ! k_process "$k_watcher"; do :; done
}

k_take_over() {
    [ -n "$k_handover" ] || return 0
    k_handover=''
    exec 7<&6 6<&-
    while IFS=: read -r k_its_deadline k_its_live k_its_record; do
        k_deadline=$k_its_deadline k_live=$k_its_live k_at=$k_its_record
    done <&7
}

k_watch() {
    k_sleeper='' k_ticks=0 k_shown_out=0 k_shown_err=0
    trap '' HUP PIPE
    while :; do
        trap '[ -z "$k_sleeper" ] || { kill -s KILL "$k_sleeper"; wait; }; exit 0' TERM
        sleep 0.25 3>&- &
        k_sleeper=$!
        wait "$k_sleeper" || sleep 1
        k_sleeper=''
        k_take_over
        k_read_record || return 0
        [ -z "$k_ended" ] || return 0
        k_clock
        if [ -n "$k_deadline" ] && [ -n "$k_group" ] && [ "$k_now" -ge "$k_deadline" ]; then
            trap '' TERM
            echo timeout >>"$k_at"
            k_kill "$k_group" || echo survived >>"$k_at"
            return 0
        fi
        k_trim out
        k_trim err
        # Little is sent, so that a stalled link has not filled up, and stopped this loop, before it is given up.
        k_ticks=$((k_ticks + 1))
        if [ -z "$k_live" ] || [ $((k_ticks % 4)) != 1 ]; then continue; fi
        # Bytes sent without their closing tag would become part of the command's result. The next turn sees the end.
        trap '' TERM
        k_show out "$k_shown_out"
        k_shown_out=$k_size
        k_show err "$k_shown_err"
        k_shown_err=$k_size
    done
}

# k_measure STREAM: sets k_file and k_size.
k_measure() {
    k_file=$k_at.$1
    { [ -s "$k_file" ] && k_size=$(stat -c %s "$k_file"); } || k_size=0
}

k_trim() {
    k_measure "$1"
    [ "$k_size" -gt "$k_output_limit" ] || return 0
    [ -e "$k_file.head" ] || head -c "$k_output_kept" "$k_file" >"$k_file.head"
    tail -c "$k_output_kept" "$k_file" >"$k_file.tail"
    true >"$k_file"
}

# k_show STREAM SIZE_SHOWN
k_show() {
    k_measure "$1"
    [ "$k_size" != "$2" ] && [ "$k_size" != 0 ] || return 0
    k_from=$((k_size > 1024 ? k_size - 1024 : 0))
    tail -c "+$((k_from + 1))" "$k_file" | head -c 1024 >&3
    # A trimmed file starts in mid-line, which an offset of 0 would hide.
    [ ! -e "$k_file.head" ] || k_from=$((k_from + k_output_limit))
    k_say "live $1 $k_from"
}
