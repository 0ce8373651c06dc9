# shellcheck shell=sh disable=SC2034,SC2154
# Runs a command in a session of its own, ends its processes when time is up, and reports its output.
#
# k_at names the command's record, a file that only grows by lines. Its output is in $k_at.out and $k_at.err.

k_output_limit=33554432
k_output_kept=32768
k_probes=0

k_read_record() {
    k_claim='' k_group='' k_ended='' k_exit='' k_late='' k_fence='' k_receiver=''
    while read -r k_word k_value; do
        case $k_word in
            claim) k_claim=$k_value ;;
            group) k_group=$k_value ;;
            receiver) k_receiver=$k_value ;;
            ended) k_ended=1 ;;
            exit) k_exit=$k_value ;;
            timeout | survived) k_late=$k_word ;;
            cancelled | missing) k_fence=$k_word ;;
        esac
    done <"$k_at"
}

# Becomes a shell that reads its script from a pipe, so that the script is on no command line.
k_become() {
    k_process self
    echo "group $k_pid" >>"$k_at" || exit 126
    umask "$k_umask"
    if [ -z "$1" ] || [ "$1" = "$(id -un)" ]; then
        exec setsid sh
    elif [ "$k_uid" != 0 ]; then
        exec setsid sudo -n -H -u "$1" sh
    elif command -v runuser >/dev/null; then
        exec setsid runuser -u "$1" -- sh
    else
        exec setsid su -s /bin/sh -- "$1"
    fi
}

# k_spawn USER SCRIPT: the command has ended when its shell has, whatever daemons it leaves.
k_spawn() {
    k_deadline=''
    if [ -n "$k_timeout" ]; then
        k_clock
        k_deadline=$((k_now + k_timeout))
    fi
    k_watch >/dev/null 4<&- &
    k_watcher=$!
    printf '%s%s\n' "${k_env-}" "$2" | k_become "$1" >>"$k_at.out" 2>>"$k_at.err" 3>&- 4<&-
    k_code=$?
    echo ended >>"$k_at"
    kill "$k_watcher"
    # A lost link interrupts the wait.
    until wait "$k_watcher" || ! k_process "$k_watcher"; do :; done
    k_read_record
    [ -z "$k_late" ] || k_verdict=$k_late k_code=124
    return "$k_code"
} 2>/dev/null

# Keeps the deadline, bounds the output files and passes on their latest lines.
k_watch() {
    k_sleeper='' k_ticks=0 k_shown_out=0 k_shown_err=0
    trap '' HUP PIPE
    while :; do
        trap '[ -z "$k_sleeper" ] || { kill -s KILL "$k_sleeper"; wait; }; exit 0' TERM
        sleep 0.25 3>&- &
        k_sleeper=$!
        wait "$k_sleeper" || sleep 1
        k_sleeper=''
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

# k_find_tree SESSION: narrows k_tree to the living, and adds the session's members and all their descendants.
k_find_tree() {
    # One `cat` is far quicker than `read`, which takes a byte at a time. Without a list, nothing is confirmed gone.
    k_living=$(cat /proc/[0-9]*/stat 2>/dev/null |
        LC_ALL=C sed -n 's/^\([0-9]*\) (.*) [^Z] \([0-9]*\) [0-9]* \([0-9]*\) .*/\1:\2:\3/p')
    [ -n "$k_living" ] || return 0
    k_known=" $k_tree " k_tree=''
    # Process ids wrap around, so a child may be listed before its parent.
    for k_pass in first second; do
        for k_entry in $k_living; do
            k_pid=${k_entry%%:*} k_session=${k_entry##*:} k_parent=${k_entry#*:}
            k_parent=${k_parent%:*}
            case "$k_tree " in *" $k_pid "*) continue ;; esac
            case "$k_known$k_tree " in
                *" $k_pid "* | *" $k_parent "*) ;;
                *) [ "$k_session" = "$1" ] || continue ;;
            esac
            k_tree="$k_tree $k_pid"
        done
    done
    [ -n "$k_tree" ]
}

# k_kill SESSION: succeeds once none of its processes is left.
k_kill() {
    k_tree=''
    for k_signal in TERM KILL KILL; do
        k_find_tree "$1" || return 0
        # shellcheck disable=SC2086 # A list of numbers.
        kill -s "$k_signal" -- "-$1" $k_tree 2>/dev/null
        k_clock
        k_grace=$((k_now + 300))
        while k_clock && [ "$k_now" -lt "$k_grace" ]; do
            k_nap
            k_find_tree "$1" || return 0
        done
    done
    return 1
}

# Sends both streams. Past the limit, only their first and last parts are sent.
k_report() {
    k_sent=1
    for k_stream in out err; do
        k_file=$k_at.$k_stream
        if [ -e "$k_file.head" ]; then
            cat "$k_file.head" >&3
            k_say "head $k_stream"
            tail -c "$k_output_kept" "$k_file" | cat "$k_file.tail" - | tail -c "$k_output_kept" >&3
        elif [ ! -s "$k_file" ]; then
            continue
        elif k_size=$(stat -c %s "$k_file") && [ "$k_size" -le "$k_output_limit" ]; then
            head -c "$k_size" "$k_file" >&3
        else
            head -c "$k_output_kept" "$k_file" >&3
            k_say "head $k_stream"
            tail -c "$k_output_kept" "$k_file" >&3
        fi
        k_say "$k_stream" || k_sent=''
    done
    [ -n "$k_sent" ]
}

# k_probe TIMEOUT SCRIPT USER: never touches the state folder.
k_probe() {
    k_query k_make_temp || return
    k_probes=$((k_probes + 1))
    k_at=$k_temp/$k_probes k_timeout=$1 k_live='' k_verdict=ok
    k_spawn "${3-}" "$2"
    # A command that failed for lack of room must not pass for a condition that is false.
    if [ "$k_code" != 0 ] && ! echo >"$k_at.room"; then
        rm -rf "$k_temp"
        k_query k_fail "no room for the command's output in $k_temp"
        return
    fi
    k_report
    k_say exit "$k_code $k_verdict"
    if [ -s "$k_at.out" ] || [ -s "$k_at.err" ] || [ $((k_probes % 64)) = 0 ]; then rm -f "$k_temp"/[0-9]*; fi
    return 0
}
