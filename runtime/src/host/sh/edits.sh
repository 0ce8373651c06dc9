# shellcheck shell=sh disable=SC2015,SC2030,SC2031,SC2034,SC2154
# A batch of edits of one file, which is replaced only once. Each edit has the content before it as its backup, and so is
# undone like any change.
#
# Either all are made or none. Their notes name the first, the lead, whose note `.whole` is that of the one replacement.
# Whoever first learns how it went writes that in the lead's record, because the file tells only until it changes again.

k_edits() {
    k_lead=$1 k_lead_change=$3 k_before=$k_expected
    k_each_write k_note_edit "$@"
    k_select "$k_lead_change" "$k_path"
    k_note=$k_note.whole k_in_place='' k_syncer=''
    if [ "$k_passed" = "$k_writes" ] && k_with_lines "$k_unsynced" k_sync && k_inline "$k_content" "$k_sent_size" &&
        k_prepare_swap && [ -z "$k_in_place" ] && k_rename_into_place; then
        k_made=${k_made%"$k_nl"}$k_described$k_nl
        k_record_edits "0 ok"
    else
        k_passed=0
    fi
    k_end_turns
}

k_note_edit() {
    k_after="${k_expected% *} $k_wanted_sum"
    k_write_note with "$k_lead" "$k_lead_change" && k_write_note replace "$k_before" "$k_after" || return
    if [ "$k_passed" != 0 ]; then
        # shellcheck disable=SC2059 # As in k_inline.
        printf -- "$k_content" >"$k_backup" && k_cp_attributes "$k_path" "$k_backup" || return
        k_unsynced=$k_unsynced$k_backup$k_nl
    fi
    k_unsynced=$k_unsynced$k_note$k_nl k_made=$k_made$k_nl k_before=$k_after k_content=$1
}

# k_record_edits ENDING
k_record_edits() {
    echo "exit $1 quiet" >>"$k_run/attempt-$k_lead" && sync "$k_run/attempt-$k_lead" "$k_run"
}

# k_judge_edits PATH: prints `before`, `after` or `neither` for the batch whose note was just read.
k_judge_edits() (
    k_at=$k_run/attempt-$k_lead k_exit='' k_stand=before k_pretended=''
    [ ! -e "$k_at" ] || k_read_record
    k_select "$k_lead_change" "$1"
    k_note=$k_note.whole
    case $k_exit in
        "0 "*) k_stand=after ;;
        '') if k_read_note; then k_compare || exit; fi ;;
    esac
    echo "$k_stand"
)

# Sets k_stand, for good.
k_settle_edits() {
    k_stand=$(k_judge_edits "$k_path") || return
    case $k_stand in
        before) k_cancel_edits ;;
        after) k_record_edits "0 ok" ;;
    esac
}

# Once its record has an end, settling the lead removes nothing.
k_cancel_edits() (
    k_select "$k_lead_change" "$k_path"
    rm -f "$k_new" && k_record_edits "1 stale" && rm -f "$k_note" "$k_note.whole" "$k_backup"
)
