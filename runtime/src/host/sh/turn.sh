# shellcheck shell=sh disable=SC2034,SC2154
# Changes to one path take turns, whichever step, recipe or machine they come from. No process is started for it.
#
# A queue is a file of lines that each name a shell, and the first that is alive has the turn. It ends its turn by
# emptying the file, so those who wait write their names again.

k_turns=''

# k_on_path QUEUE FUNCTION ARGUMENT...
k_on_path() {
    k_queue=$1
    shift
    "$@"
}

# k_take_turn QUEUE
k_take_turn() {
    case $k_turns in *" $1 "*) return 0 ;; esac
    until k_is_first "$k_state/turns/$1"; do
        if [ -n "$k_queued" ]; then
            k_nap
        else
            echo "$k_self" >>"$k_state/turns/$1" || k_fail "can't write in $k_state/turns" || return
        fi
    done
    k_turns="$k_turns $1 "
}

# k_is_first FILE: also sets k_queued if this shell is in the queue.
k_is_first() {
    k_queued='' k_ahead=''
    [ -s "$1" ] || return 1
    while read -r k_waiter; do
        if [ "$k_waiter" = "$k_self" ]; then k_queued=1; break; fi
        # shellcheck disable=SC2086 # The shell's boot, process id and start time.
        if k_is_alive $k_waiter; then k_ahead=1; fi
    done <"$1"
    [ -n "$k_queued" ] && [ -z "$k_ahead" ]
}

k_end_turns() {
    for k_name in $k_turns; do true >"$k_state/turns/$k_name"; done
    k_turns=''
}
