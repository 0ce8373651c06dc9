# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# Removes a path by moving it into the state folder, so that nothing is lost until the run is pruned, and puts it back.

# k_remove CHANGE PATH EXPECTED
k_remove() {
    k_select "$1" "$2"
    k_real_run=$(cd -P "$k_run" && pwd) || return
    case $k_real_run/ in "$k_path"/*) k_fail "$k_path holds kflow's state folder"; return ;; esac
    k_mounted=$(k_mount_points)
    case $k_nl$k_mounted$k_nl in
        *"$k_nl$k_path$k_nl"* | *"$k_nl$k_path/"*) k_fail "$k_path is or holds a mount point"; return ;;
    esac
    k_examine k_attributes && k_expect "$3" || return
    k_write_note remove "$k_is" absent && k_unlist_parents && k_sync "$k_note" || return
    if [ "$k_device" = "$(stat -c %d "$k_run")" ] && [ -w "$k_folder" ] && k_can_link_here; then
        mv "$k_path" "$k_backup" || return
    else
        k_remove_by_copy || return
    fi
    sync "$k_folder" "$k_run" 2>/dev/null || true
}

# Between two mounts of one file system mv copies, and a failure halfway would leave neither side whole.
k_can_link_here() {
    ln "$k_note" "$k_new" 2>/dev/null && rm "$k_new"
}

k_remove_by_copy() {
    k_lossy=''
    if cp -a "$k_path" "$k_backup.part" && k_is_true_copy && { sync -f "$k_run" 2>/dev/null || sync; } &&
        mv "$k_path" "$k_new"; then
        mv "$k_backup.part" "$k_backup" && sync "$k_run" && k_delete "$k_new"
    else
        # On a full disk, this makes room for the complaint.
        k_delete "$k_backup.part"
        if [ -n "$k_lossy" ]; then k_refuse_copy "$k_lossy"; else k_fail "can't move $k_path to $k_run"; fi
    fi
}

k_is_true_copy() {
    k_original=$(k_survey_tree "$k_path") && [ "$k_original" = "$(k_survey_tree "$k_backup.part")" ] && return
    k_lossy="a copy would lose hard links, owners or modes"
    return 1
}

k_refuse_copy() {
    k_fail "$k_path can't be moved to $k_state, and $1; set KFLOW_HOST_STATE_DIR to a folder on its file system"
}

# k_survey_tree PATH: what a copy must keep. A folder's link count depends on the file system.
k_survey_tree() (
    [ -d "$1" ] && [ ! -L "$1" ] || exec stat -c '%f %u %g %h' "$1"
    cd "$1" && k_listing=$(find . -type d -exec stat -c '%n %f %u %g' {} + -o -exec stat -c '%n %f %u %g %h' {} +) &&
        printf '%s\n' "$k_listing" | sort
)

k_check_removed() {
    k_exists "$k_backup" || k_exists "$k_new" || k_drift "the backup $k_backup is missing, so $k_path can't be restored"
}

k_put_back_removed() {
    k_make_parents "$k_path" && k_check_removed || return
    if ! k_exists "$k_backup"; then
        # The power failed after the path was set aside and before its copy was named.
        mv "$k_new" "$k_path"
    elif ! k_delete "$k_new" 2>/dev/null; then
        k_refill
    elif k_can_link_here; then
        mv "$k_backup" "$k_path"
    elif k_copy_tree_back && { sync -f "$k_folder" 2>/dev/null || sync; } && mv "$k_new" "$k_path"; then
        k_delete "$k_backup"
    else
        k_delete "$k_new"
        return 1
    fi
}

# As in k_copy_back, a refused mode does no harm if the copy is right all the same.
k_copy_tree_back() {
    cp -a "$k_backup" "$k_new" && return
    k_original=$(k_survey_tree "$k_backup" && k_sum_tree "$k_backup") &&
        [ "$k_original" = "$(k_survey_tree "$k_new" && k_sum_tree "$k_new")" ]
}

k_sum_tree() (
    [ -d "$1" ] || exec sha256sum <"$1"
    cd "$1" && k_listing=$(find . -type f -exec sha256sum {} +) && printf '%s\n' "$k_listing" | sort
)

# Part of the tree could not be deleted, so the rest is copied back around it.
k_refill() {
    cp -an "$k_backup/." "$k_new" 2>/dev/null
    [ "$(k_survey_tree "$k_new")" = "$(k_survey_tree "$k_backup")" ] ||
        k_fail "$k_new holds a part of $k_path that can't be deleted; the whole of it is in $k_backup" || return
    { sync -f "$k_folder" 2>/dev/null || sync; } && mv "$k_new" "$k_path" && k_delete "$k_backup"
}
