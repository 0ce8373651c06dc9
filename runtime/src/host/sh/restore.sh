# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# Undoes the change of one path from its note, and tells how far a change got.

# Sets k_how, k_before and k_after from the note's last whole entry, and k_lead if the change was in a batch of edits.
# Fails if the change never began.
k_read_note() {
    k_how='' k_lead=''
    [ -e "$k_note" ] || { k_read_listed_note; return; }
    while IFS= read -r k_first && IFS= read -r k_second && IFS= read -r k_third; do
        k_how=$k_first k_before=$k_second k_after=$k_third
        [ "$k_how" != with ] || k_lead=$k_second k_lead_change=$k_third
    done <"$k_note"
    [ -n "$k_how" ]
}

# Sets k_stand to `before`, `after` or `neither`.
k_compare() {
    k_stand=neither
    case $k_how in
        directory)
            if ! k_exists "$k_path"; then k_stand=before; elif [ -d "$k_path" ] && [ ! -L "$k_path" ]; then k_stand=after; fi
            return
            ;;
        remove)
            if ! k_exists "$k_path"; then k_stand=after; elif ! k_exists "$k_backup"; then k_stand=before; fi
            return
            ;;
        setting) k_compare_setting; return ;;
        attributes) k_attributes "$k_path" || return ;;
        *) k_fingerprint "$k_path" || return ;;
    esac
    [ -z "${k_pretended-}" ] || [ "$k_is" = absent ] || k_is=$k_pretended${k_is#* * * }
    if [ "$k_is" = "$k_before" ]; then
        k_stand=before
    elif [ "$k_is" = "${k_after:-$k_is}" ] && [ "$k_is" != absent ]; then
        k_stand=after
    fi
}

# k_settle_path CHANGE PATH: for an attempt that died.
k_settle_path() {
    k_select "$1" "$2"
    if ! k_read_note; then
        k_stand=before
    elif [ -n "$k_lead" ]; then
        k_settle_edits
    elif [ "$k_how:$k_before" = replace:absent ] && k_exists "$k_new"; then
        # It was not renamed, so whatever is at the path is somebody else's.
        k_stand=before
    else
        k_compare
    fi || return
    case $k_stand in
        before)
            k_relist_parents
            rm -f "$k_note" "$k_backup" "$k_new" "$k_new.mode" "$k_run/new-$1"
            k_remove_parents
            k_say cancelled
            ;;
        after) k_say exit "0 ok" ;;
        neither) k_say conflict "$(k_describe_drift)" ;;
    esac
}

k_describe_drift() {
    printf '%s is neither as it was nor as this run left it' "$k_path"
    if k_exists "$k_backup"; then printf '; the original is in %s' "$k_backup"; fi
}

k_describe_loss() {
    printf "the host has lost this run's records, so %s can't be restored" "$1"
}

k_drift() {
    k_verdict=drift
    k_fail "$1"
}

# k_restore CHANGE PATH EPOCH_OF_THE_CHANGE
k_restore() {
    k_select "$1" "$2"
    if [ "$k_born" -gt "$3" ]; then
        k_drift "$(k_describe_loss "$k_path")"
        return
    fi
    k_stand=before
    if k_read_note; then
        # An undo may be what frees a full disk, so it goes ahead even if it can't join the queue.
        { k_take_turn "$k_queue" && [ "$k_how" = overwrite ] && k_take_turn linked; } 2>/dev/null
        k_compare || return
    fi
    case $k_stand:$k_how in
        neither:*) k_drift "$(k_describe_drift)" ;;
        before:*) ;;
        after:directory) rmdir "$k_path" || k_drift "$k_path is not empty, so it stays" ;;
        after:attributes) k_put_back_attributes ;;
        after:setting) k_write_setting "${k_before#=}" ;;
        after:remove) k_put_back_removed ;;
        after:overwrite) k_check_backup && k_put_back_content ;;
        after:replace) if [ "$k_before" = absent ]; then rm -f "$k_path"; else k_check_backup && k_put_back_file; fi ;;
    esac || return
    sync "$k_folder" 2>/dev/null
    k_relist_parents
    # Without its note, a repeated undo does nothing.
    rm -rf "$k_note" "$k_note.whole" "$k_new" "$k_backup" "$k_backup.part" "$k_run/new-$1"
    k_remove_parents
}

k_check_backup() {
    k_fingerprint "$k_backup" || return
    [ "$k_is" != absent ] && [ "${k_is#* * * }" = "${k_before#* * * }" ] && return
    k_drift "the backup $k_backup is missing or damaged, so $k_path stays as it is"
}

k_put_back_attributes() {
    k_attributes "$k_path" || return
    [ "${k_before#"$k_is"}" = "$k_before" ] || return 0
    k_raw=${k_before%% *} k_rest=${k_before#* }
    k_old_owner=${k_rest%% *} k_rest=${k_rest#* }
    k_old_owner=$k_old_owner:${k_rest%% *}
    [ "$k_old_owner" != "$k_owner" ] || k_old_owner=''
    k_old_mode=$(printf %o $((0x$k_raw & 4095)))
    [ ! -L "$k_path" ] || k_old_mode=''
    k_set_attributes "$k_path" "$k_old_mode" "$k_old_owner"
}

k_put_back_content() {
    cat "$k_backup" >"$k_path" && k_put_back_attributes && sync "$k_path" || return
    touch -r "$k_backup" "$k_path" 2>/dev/null || true
}

# Some shares refuse to set the very mode that they give every file, so what counts is the copy that cp leaves.
k_copy_back() {
    k_complaint=$(cp -a "$k_backup" "$k_new" 2>&1) && return
    k_fingerprint "$k_new" && [ "$k_is" = "$k_before" ] || k_fail "$k_complaint"
}

# A copy lacks an owner or group that its maker can't give, which the file at the path may still have.
k_put_back_copy() {
    k_attributes "$k_new" || return
    if [ "${k_before#"$k_is"}" != "$k_before" ]; then
        sync "$k_new" && k_rename_into_place
    elif [ -L "$k_path" ]; then
        sync "$k_new" && k_rename_into_place && k_put_back_attributes
    else
        k_put_back_content
    fi
}

k_put_back_file() {
    rm -f "$k_new"
    if [ -L "$k_backup" ]; then
        cp -a "$k_backup" "$k_new" && k_rename_into_place
    else
        { ln "$k_backup" "$k_new" 2>/dev/null || k_copy_back; } && k_put_back_copy
    fi && return
    rm -f "$k_new"
    return 1
}

# k_foresee CHANGE PATH LOCATION ATTRIBUTES EPOCH_OF_THE_CHANGE BACKUP: says what k_restore would find, if the thing at
# LOCATION were at PATH and had those attributes, and the backup were like BACKUP, unless that is empty. It changes nothing.
k_foresee() (
    k_select "$1" "${3:-$k_run/nothing}"
    k_pretended=$4 k_stand=before k_how='' k_before=''
    k_is_current
    if [ "$k_born" -gt "$5" ]; then k_say why "$(k_describe_loss "$2")"; exit; fi
    if k_read_note && { [ -z "$k_lead" ] || [ "$(k_judge_edits "$2")" != before ]; }; then k_compare || exit; fi
    if [ "$k_how" = remove ] && [ -d "$k_path" ] && k_exists "$k_backup" && k_was_made "$2"; then k_stand=after; fi
    k_say how "$k_how"
    k_say before "$k_before"
    k_say backup "$k_backup"
    k_location=$k_path k_path=$2
    case $k_stand:$k_how:$k_before in
        neither:*) k_describe_drift >&3; false ;;
        after:directory:*) k_list_leftovers "$k_location" "$k_path" ;;
        after:remove:*) k_check_removed 2>&3 && k_list_leftovers "$k_location" "$k_path" ;;
        before:* | after:attributes:* | after:setting:* | after:replace:absent) ;;
        *) k_backup=${6:-$k_backup} && k_check_backup 2>&3 ;;
    esac && k_say stand "$k_stand" || k_say why
)
