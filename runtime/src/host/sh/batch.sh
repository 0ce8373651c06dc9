# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# Writes several files with a few processes. Each write gets the record and the note that it would get alone.
#
# A write is the nine words ATTEMPT QUEUE CHANGE PATH MODE OWNER SUM SIZE FORMAT. One that meets any trouble is left out
# together with those after it, and gets no reply. kflow then sends it alone, which says what is wrong.

# k_batch FUNCTION EXPECTED WRITE...: the function leaves in k_passed how many it made, and their statuses in k_made.
k_batch() {
    k_is_current && k_enter_history || return
    k_batcher=$1 k_expected=$2 k_owes='' k_validator='' k_unsynced='' k_made=''
    shift 2
    k_writes=$(($# / 9))
    k_passed=$k_writes
    k_each_write k_claim_write "$@"
    k_claimed=$k_passed
    "$k_batcher" "$@"
    k_landed=$k_passed k_passed=$k_claimed
    k_each_write k_conclude_write "$@"
    [ "$k_landed" = "$k_writes" ]
}

# k_each_write FUNCTION WRITE...: takes those that have passed so far, until the function fails for one.
k_each_write() {
    k_function=$1 k_most=$k_passed k_passed=0
    shift
    while [ "$k_passed" -lt "$k_most" ]; do
        k_at=$k_run/attempt-$1 k_queue=$2 k_wanted_mode=$5 k_wanted_owner=$6 k_wanted_sum=$7 k_sent_size=$8
        k_select "$3" "$4"
        "$k_function" "$9" || return
        k_passed=$((k_passed + 1))
        shift 9
    done
}

k_claim_write() {
    k_create "$k_at" "claim $k_self path"
}

k_conclude_write() {
    if [ "$k_passed" -lt "$k_landed" ]; then
        echo "exit 0 ok quiet" >>"$k_at"
        k_described=${k_made%%"$k_nl"*} k_made=${k_made#*"$k_nl"}
        [ -z "$k_described" ] || k_say now "$k_described:$k_path"
        k_say exit "0 ok"
        k_say "part 0"
    else
        rm -f "$k_note" "$k_note.whole" "$k_backup" "$k_new"
        k_remove_parents
        echo "exit 1 stale quiet" >>"$k_at"
    fi
    return 0
}

# k_with_lines LINES COMMAND...: adds each line as an argument.
k_with_lines() {
    k_lines=$1
    shift
    set -f
    IFS=$k_nl
    # shellcheck disable=SC2086 # One path a line.
    set -- "$@" $k_lines
    unset IFS
    set +f
    "$@"
}

# All are prepared with one `stat` and one sync, and then renamed in their order.
k_new_files() {
    k_each_write k_stage_new_file "$@"
    k_statuses=$(k_with_lines "$k_unsynced" stat -c "$k_status_format")$k_nl || k_passed=0
    k_each_write k_note_new_file "$@"
    k_with_lines "$k_unsynced" k_sync || k_passed=0
    k_unsynced=$k_nl
    k_each_write k_land_new_file "$@"
    [ "$k_passed" = 0 ] || k_with_lines "$k_unsynced" sync
}

k_stage_new_file() {
    ! k_exists "$k_path" && k_make_parents "$k_path" && k_inline "$1" "$k_sent_size" || return
    k_unsynced=$k_unsynced$k_new$k_nl
}

k_note_new_file() {
    k_parse_status "${k_statuses%%"$k_nl"*}"
    k_statuses=${k_statuses#*"$k_nl"} k_masked_mode=''
    if [ "0$k_mode:$k_wanted_owner" = "${k_wanted_mode:-0644}:" ]; then k_add_new_content; else k_dress_new_file; fi &&
        [ "$k_sum" = "$k_wanted_sum" ] && k_write_note replace absent "$k_is" || return
    k_unsynced=$k_unsynced$k_note$k_nl k_made=$k_made$k_described$k_nl
}

k_land_new_file() {
    k_take_turn "$k_queue" && k_is_current && ! k_exists "$k_path" && mv -f "$k_new" "$k_path"
    k_code=$?
    k_end_turns
    [ "$k_code" = 0 ] || return 1
    case $k_unsynced in *"$k_nl$k_folder$k_nl"*) ;; *) k_unsynced=$k_unsynced$k_folder$k_nl ;; esac
}
