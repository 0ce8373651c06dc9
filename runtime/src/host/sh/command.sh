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
    # Later, a failure to make these would pass for the command's own exit code.
    if ! { true >>"$k_at" && true >>"$k_at.out" && true >>"$k_at.err"; }; then
        k_verdict=failed k_code=126
        return "$k_code"
    fi
    k_deadline=''
    if [ -n "$k_timeout" ]; then
        k_clock
        k_deadline=$((k_now + k_timeout))
    fi
    {
        k_begin_watch
        printf '%s%s\n' "${k_env-}" "$2" | k_become "$1" >>"$k_at.out" 2>>"$k_at.err" 3>&- 4<&-
        k_code=$?
        k_end_watch
        k_read_record
    } 2>/dev/null
    [ -z "$k_late" ] || k_verdict=$k_late k_code=124
    return "$k_code"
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
    k_report
    k_tidies=$((k_probes % 64 == 0))
    if [ -s "$k_at.out" ] || [ -s "$k_at.err" ]; then k_tidies=1; fi
    # A command that failed for lack of room must not pass for a condition that is false. A whole block tests that.
    if [ "$k_code" != 0 ] && ! printf %4096s '' >>"$k_at.err"; then
        rm -rf "$k_temp"
        k_query k_fail "no room for the command's output in $k_temp"
        return
    fi
    k_say exit "$k_code $k_verdict"
    [ "$k_tidies" = 0 ] || rm -f "$k_temp"/[0-9]*
    return 0
}
