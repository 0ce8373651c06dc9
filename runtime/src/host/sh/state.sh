# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# The state folder: which run holds the host, and the record of each attempt at a change.

k_earlier=''

# k_create FILE LINE: of all who try, one succeeds.
k_create() {
    set -C
    { printf '%s\n' "$2" >"$1"; } 2>/dev/null
    k_created=$?
    set +C
    return "$k_created"
}

# Sets k_born to the first epoch that reached this host. Fails if a later sitting of the run has taken over.
k_is_current() {
    k_born=$k_epoch
    for k_seen in "$k_run"/epochs/*; do
        [ -e "$k_seen" ] || continue
        k_seen=${k_seen##*/}
        [ "$k_seen" -le "$k_epoch" ] || return 1
        [ "$k_seen" -ge "$k_born" ] || k_born=$k_seen
    done
}

# k_enter FORMAT: makes the run's folder and fences earlier sittings.
k_enter() {
    if [ "$k_state" = "/var/tmp/kflow-$k_uid" ]; then
        mkdir -p "$k_state" || return
        k_is_mine "$k_state" || k_fail "$k_state belongs to someone else" || return
    fi
    [ -d "$k_run/epochs" ] && [ -d "$k_state/turns" ] ||
        mkdir -p "$k_run/epochs" "$k_state/owners" "$k_state/owed" "$k_state/history" "$k_state/turns" || return
    [ -s "$k_state/format" ] || echo "$1" >"$k_state/format" || k_fail "can't write in $k_state" || return
    k_is_current || k_fail "a later resume or rollback of this run has taken over the host" || return
    true >"$k_run/epochs/$k_epoch" || return
    sync "$k_run/epochs" "$k_run" "$k_state/runs" "$k_state/owners" "$k_state"
}

# k_claim_host FORMAT CONTROLLER CLAIM...: an owner record is a link, which appears together with its text.
k_claim_host() {
    k_format=$1 k_controller=$2
    shift 2
    [ -d "$k_state/owners" ] || k_enter "$k_format" || return
    for k_name; do
        k_owner=$k_state/owners/$k_name
        [ -L "$k_owner" ] || ! ln -s "$k_run_id $k_controller" "$k_owner" 2>/dev/null || continue
        k_holder=$(readlink "$k_owner") || k_fail "can't write in $k_state/owners" || return
        if [ "${k_holder%% *}" != "$k_run_id" ]; then
            k_say held "$k_holder$k_nl$k_owner"
            return
        fi
    done
    [ "$k_epoch" = 1 ] || k_newer_run
    k_enter "$k_format"
}

# k_release ATTEMPT...: also erases the output of these attempts.
k_release() {
    k_erase "$@"
    k_let_go
}

k_let_go() {
    k_is_current || return 0
    set --
    for k_owner in "$k_state"/owners/*; do
        k_holder=$(readlink "$k_owner" 2>/dev/null) || continue
        [ "${k_holder%% *}" != "$k_run_id" ] || set -- "$@" "$k_owner"
    done
    [ $# = 0 ] || { rm -f "$@" && sync "$k_state/owners"; }
}

# k_erase ATTEMPT...: removes their output.
k_erase() {
    for k_name; do
        shift
        set -- "$@" "$k_run/attempt-$k_name".*
    done
    [ $# = 0 ] || rm -f "$@"
}

# Names the last run of this recipe that changed the host after this one did, and was not undone.
k_newer_run() {
    k_after='' k_newer=''
    [ -r "$k_state/history/$k_recipe" ] || return 0
    while read -r k_name; do
        if [ "$k_name" = "$k_run_id" ]; then
            k_after=1 k_newer=''
        elif [ -n "$k_after" ] && [ ! -e "$k_state/history/$k_name.undone" ]; then
            k_newer=$k_name
        fi
    done <"$k_state/history/$k_recipe"
    [ -z "$k_newer" ] || k_say newer "$k_newer"
}

k_mark_undone() {
    [ ! -e "$k_run/changed" ] || true >"$k_state/history/$k_run_id.undone"
}

k_clear_owed() {
    rm -f "$k_state/owed/$1"
}

k_prune() {
    [ -d "$k_run" ] || return 0
    for k_timer in "$k_run"/deadman-*/timer; do
        [ ! -e "$k_timer" ] || k_fail "a dead-man switch of this run is still armed" || return
    done
    k_let_go && k_delete "$k_run" && k_prune_history
}

# A pruned run still bars the undo of an older one, so a recipe's history goes only with its last run.
k_prune_history() {
    [ -r "$k_state/history/$k_recipe" ] && [ ! -L "$k_state/owners/$k_recipe" ] || return 0
    set -- "$k_state/history/$k_recipe"
    while read -r k_name; do
        [ ! -d "$k_state/runs/$k_name" ] || return 0
        set -- "$@" "$k_state/history/$k_name.undone"
    done <"$k_state/history/$k_recipe"
    rm -f "$@"
}

# Removes a tree of kflow's own, even if it holds read-only folders.
k_delete() {
    rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1" && rm -rf "$1"; }
}

# Makes the given files durable, together with the run's folder and what the attempt builds on.
k_sync() {
    sync "$@" "$k_run" ${k_owes:+"$k_state/owed"} ${k_earlier:+"$k_run/attempt-$k_earlier"}
}

# k_after_attempt EARLIER_ID FUNCTION ARGUMENT...: if an earlier attempt of the request changed the same path, its end is
# made durable first: after a power cut, the path could no longer tell how it went.
k_after_attempt() {
    k_earlier=$1
    shift
    "$@"
    set -- $?
    k_earlier=''
    return "$1"
}

# k_part FUNCTION ARGUMENT...: one of several in a request, each with its own reply.
k_part() {
    "$@"
    set -- $?
    k_say "part $1" && return "$1"
}

# k_attempt ID KIND TIMEOUT OWES DEADMAN SECRET FUNCTION ARGUMENT...
# The function runs only if this call creates the record: settling the attempt competes for the same file.
k_attempt() {
    k_at=$k_run/attempt-$1 k_kind=$2 k_timeout=$3 k_owes=$4 k_switch=${5:+$k_run/deadman-$5} k_secret=$6
    k_verdict='' k_live=1
    [ -z "$k_secret" ] || k_live=''
    shift 6
    if ! k_is_current; then
        k_say refused "a later resume or rollback of this run has taken over the host"
        return 1
    fi
    if [ -e "$k_at" ]; then
        k_say taken
        k_read_record
        case $k_exit in *" ok "*) return 0 ;; *) return 1 ;; esac
    fi
    if ! k_create "$k_at" "claim $k_self $k_kind"; then
        k_say refused "can't write in $k_run: the disk is full, or the folder is gone"
        return 1
    fi
    k_complaints=$k_run/complaints-$$
    true >"$k_complaints" && k_perform "$@" >/dev/null 2>>"$k_complaints"
    k_code=$? k_printed=quiet
    k_end_turns
    k_keep_complaints
    if [ -n "$k_switch" ] && [ -L "$k_switch/verdict" ]; then k_verdict=reverted; fi
    if [ -z "$k_verdict" ] && [ "$k_code" = 0 ]; then k_verdict=ok; fi
    if [ -s "$k_at.out" ] || [ -s "$k_at.err" ] || [ -e "$k_at.out.head" ]; then k_printed=printed; fi
    echo "exit $k_code ${k_verdict:=failed} $k_printed" >>"$k_at"
    # Output that could not be sent stays, so that settling can still adopt it.
    if k_report && [ -n "$k_secret" ]; then rm -f "$k_at".*; fi
    k_say exit "$k_code $k_verdict"
    [ "$k_verdict" = ok ]
}

# Few attempts have any, so a shell uses one file for all, which spares the others a file of their own.
k_keep_complaints() {
    [ -s "$k_complaints" ] || return 0
    if [ -s "$k_at.err" ]; then
        cat "$k_complaints" >>"$k_at.err"
        rm -f "$k_complaints"
    else
        mv -f "$k_complaints" "$k_at.err"
    fi
}

k_perform() {
    if [ -n "$k_switch" ]; then
        # The revert writes its verdict and then reads this file, so one of the two sees the other.
        echo "$k_at" >"$k_switch/attempt" && [ ! -L "$k_switch/verdict" ] || return
    fi
    [ -z "$k_owes" ] || true >"$k_state/owed/$k_owes" || return
    k_enter_history && "$@"
}

k_enter_history() {
    if [ -e "$k_state/history/$k_run_id.undone" ]; then
        # The run was undone, and now changes the host again.
        echo "$k_run_id" >>"$k_state/history/$k_recipe" && rm -f "$k_state/history/$k_run_id.undone" || return
        sync "$k_state/history/$k_recipe" "$k_state/history" || true
    elif [ ! -e "$k_run/changed" ] && k_create "$k_run/changed" ''; then
        echo "$k_run_id" >>"$k_state/history/$k_recipe"
    fi
}

# k_command OK_CODES USER SCRIPT
k_command() {
    k_sync "$k_at" 2>/dev/null || k_fail "can't make the record in $k_run durable" || return
    k_spawn "$2" "$3"
    if [ -z "$k_verdict" ]; then
        case " $1 " in *" $k_code "*) k_verdict=ok ;; *) k_verdict=failed ;; esac
    fi
    return "$k_code"
}

# k_is_alive BOOT PID STARTED
k_is_alive() {
    [ "${1-}" = "$k_boot" ] && k_process "$2" && [ "$k_started" = "$3" ]
}

# Whether the attempt whose record was just read may still do something.
k_is_running() {
    # shellcheck disable=SC2086 # The words of the claim.
    k_is_alive $k_claim && return
    [ "${k_claim%% *}" = "$k_boot" ] && [ -n "$k_group" ] && [ -z "$k_ended" ] || return 1
    k_tree=''
    k_find_tree "$k_group"
}

# k_settle ID FROM_EARLIER_SITTING [CHANGE PATH]
k_settle() {
    k_at=$k_run/attempt-$1 k_word=cancelled
    [ -d "$k_run" ] || { k_say missing; return; }
    k_is_current || k_fail "a later resume or rollback of this run has taken over the host" || return
    if [ -n "$2" ] && [ "$k_born" = "$k_epoch" ]; then k_word=missing; fi
    k_create "$k_at" "$k_word" && sync "$k_at" "$k_run"
    [ -e "$k_at" ] || k_fail "can't write in $k_run" || return
    [ -s "$k_at" ] || sleep 1
    # A command starts only after its claim is written, so an empty record means a full disk or a power cut before it.
    [ -s "$k_at" ] || echo cancelled >>"$k_at" || k_fail "can't write in $k_run" || return
    k_read_record
    # shellcheck disable=SC2086 # The receiver's boot, process id and start time.
    if k_is_alive $k_receiver; then kill "$k_pid"; fi
    if [ -z "$k_exit$k_fence" ] && k_is_running; then k_say running; return; fi
    k_read_record
    if [ "$k_fence" = cancelled ] && [ $# -gt 2 ]; then
        # The change of a path syncs its note, not its record, so a power cut can leave only the note.
        k_settle_path "$3" "$4"
    elif [ -n "$k_fence" ]; then
        k_say "$k_fence"
    elif [ "${k_claim##* }" = reboot ] && [ "${k_claim%% *}" != "$k_boot" ]; then
        k_say exit "0 ok"
    elif [ "${k_claim##* }" = reboot ] && [ "${k_exit%% *}" = 0 ]; then
        k_say running
    elif [ -n "$k_exit" ]; then
        if [ "${k_exit##* }" = printed ] && [ ! -e "$k_at.out" ] && [ ! -e "$k_at.err" ]; then k_say erased; fi
        k_report
        k_say exit "${k_exit% *}"
    elif [ $# -gt 2 ]; then
        k_settle_path "$3" "$4"
    else
        k_say died
    fi
}
