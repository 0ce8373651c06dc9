# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# Changes one path. Before the path is touched, a note says how it was and how it will be, and a backup is kept.
#
# A path's fingerprint is `absent`, or its raw mode, owner and group followed by a file's hash or a link's target.

k_status_format='%f %u %g %a %h %s %d/%s:%f:%u:%g:%U:%G:%h:%d,%i'

# k_select CHANGE PATH
k_select() {
    k_note=$k_run/change-$1 k_backup=$k_run/backup-$1 k_path=$2 k_folder=${2%/*}/ k_new=${2%/*}/.kflow-$1
}

k_exists() {
    [ -e "$1" ] || [ -L "$1" ]
}

# k_attributes PATH: sets k_is to the fingerprint's first part, and k_mode, k_owner, k_links, k_size and k_device.
k_attributes() {
    k_is=absent k_links=0
    k_exists "$1" || return 0
    k_is=$(stat -c "$k_status_format" "$1") && k_parse_status "$k_is"
}

k_parse_status() {
    k_described=${1#*/}
    # shellcheck disable=SC2086 # Seven numbers.
    set -- ${1%%/*}
    k_is="$1 $2 $3 " k_owner=$2:$3 k_mode=$4 k_links=$5 k_size=$6 k_device=$7
}

k_fingerprint() {
    k_attributes "$1" && k_add_content "$1"
}

k_add_content() {
    if [ -L "$1" ]; then
        k_is=$k_is$(readlink "$1")
    elif [ -f "$1" ]; then
        k_hash_sized "$1" "$k_size" && k_is=$k_is$k_sum
    fi
}

# Takes a file's hash from the plan. Its backup is hashed, which tests both that and the copy. If the new file is
# dressed, the same `stat` sets k_new_status.
k_presume() {
    if [ -n "$k_dressed" ]; then
        k_is=$(stat -c "$k_status_format" "$1" "$k_new") && k_new_status=${k_is#*"$k_nl"} &&
            k_parse_status "${k_is%%"$k_nl"*}"
    else
        k_attributes "$1"
    fi || return
    case $k_expected in
        "$k_is"?*) k_sum=${k_expected#"$k_is"} k_is=$k_expected ;;
        *) k_add_content "$1" ;;
    esac
}

# k_examine FUNCTION: examines the path, which no other change then touches until this one has ended.
k_examine() {
    k_take_turn "$k_queue" && "$1" "$k_path" || return
    [ "$k_links" -le 1 ] || [ -d "$k_path" ] || { k_take_turn linked && "$1" "$k_path"; }
}

# k_expect START: the path, just examined, must be as kflow saw it when it planned the change.
k_expect() {
    case $k_is in "$1"*) return ;; esac
    k_verdict=stale
    k_fail "$k_path changed while kflow was working on it"
}

# k_write_note KIND BEFORE AFTER
k_write_note() {
    printf '%s\n%s\n%s\n' "$1" "$2" "$3" >>"$k_note" || k_fail "can't write in $k_run"
}

# k_set_attributes PATH MODE OWNER: five digits make chmod clear a folder's set-group-id bit too.
k_set_attributes() {
    [ -z "$3" ] || chown -h -- "$3" "$1" || return
    [ -z "$2" ] || chmod "00$2" "$1"
}

k_mount_points() {
    cut -d ' ' -f 5 /proc/self/mountinfo | sed 's/\\040/ /g; s/\\011/\t/g; s/\\134/\\/g'
}

k_rename_into_place() {
    if [ -d "$k_path" ]; then
        # A link to a folder: plain mv would move into it, and older BusyBox has no -T.
        mv -fT "$k_new" "$k_path" 2>/dev/null || { rm "$k_path" && mv "$k_new" "$k_path"; } || return
    else
        mv -f "$k_new" "$k_path" || return
    fi
    sync "$k_folder" 2>/dev/null
    return 0
}

# The three sources of a new file's content. Each fills $k_new.

# k_inline FORMAT SIZE
k_inline() {
    [ -n "$k_validator" ] || k_sent_size=$2
    # A mask spares a new file the chmod, unless somebody is to see it first who won't in the end.
    case $k_expected:$k_validator$k_wanted_owner:${k_wanted_mode:-0644} in
        absent::0[0246][0246][0246]) k_masked_mode=${k_wanted_mode:-0644} && umask $((10777 - 1$k_masked_mode)) ;;
    esac
    # shellcheck disable=SC2059 # The text is a format, which is how a shell can write any byte.
    printf -- "$1" >"$k_new"
    k_code=$?
    umask 077
    [ "$k_code" = 0 ] || k_fail "can't write $k_new"
}

k_receive() {
    true >"$k_new" || return
    k_say ready
    if [ "$1" -gt 8388608 ]; then
        k_sync_arrivals "$1" >/dev/null 2>&1 3>&- 4<&- &
        k_syncer=$!
    fi
    # Settling ends a receiver that waits on a dead link.
    (k_process self && echo "receiver $k_boot $k_pid $k_started" >>"$k_at" && exec head -c "$1") <&4 >"$k_new"
    k_code=$?
    if [ "$k_code" != 0 ] && [ "$k_code" -lt 128 ]; then k_fail "can't write $k_new"; return; fi
    [ "$(stat -c %s "$k_new")" != "$1" ] || return 0
    k_verdict=interrupted
    k_fail "the upload was cut short"
}

# k_sync_arrivals SIZE: keeps the disk at work while a large upload arrives and is hashed. It gives up after 50 naps
# with no progress, so it can't stay behind, and the last sync before the rename does whatever is left.
k_sync_arrivals() {
    k_synced=0 k_idle=0
    while [ "$k_synced" != "$1" ] && [ "$k_idle" -lt 50 ] && k_nap && k_arrived=$(stat -c %s "$k_new"); do
        k_idle=$((k_idle + 1))
        [ "$k_arrived" != "$k_synced" ] || continue
        sync "$k_new" || return
        k_synced=$k_arrived k_idle=0
    done
}

# A write error is reported only once, so the result of the early syncs counts. A lost link interrupts the wait.
k_await_syncs() {
    while wait "$k_syncer"; k_flushed=$?; [ "$k_flushed" -gt 128 ] && k_process "$k_syncer"; do :; done
    [ "$k_flushed" = 0 ] || k_fail "can't make $k_new durable"
}

k_download() {
    true >"$k_new" && k_spawn '' "set -- $(k_quote "$k_new")$k_nl$1"
}

# k_file CHANGE PATH EXPECTED MODE OWNER SUM VALIDATOR SOURCE_FUNCTION ARGUMENT...
k_file() {
    k_select "$1" "$2"
    k_expected=$3 k_wanted_mode=$4 k_wanted_owner=$5 k_wanted_sum=$6 k_validator=$7
    k_in_place='' k_syncer='' k_sent_size='' k_masked_mode=''
    if [ -f "$k_path" ] && [ ! -w "$k_folder" ]; then k_new=$k_run/new-$1 k_in_place=1; fi
    shift 7
    k_make_parents "$k_path" && "$@" && k_validate && k_prepare_swap && k_swap || k_give_up || return
    k_say now "$k_described:$k_path"
}

k_give_up() {
    k_code=$?
    rm -f "$k_new"
    k_remove_parents
    return "$k_code"
}

k_validate() {
    [ -n "$k_validator" ] || return 0
    k_spawn '' "set -- $(k_quote "$k_new")$k_nl$k_validator" && return
    k_verdict=${k_verdict:-invalid}
    return "$k_code"
}

k_quote() {
    printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"
}

# Makes the new file, the backup and the note durable. Sets k_in_place if a rename would lose something.
k_prepare_swap() {
    k_take_turn "$k_queue" || return
    if [ -f "$k_path" ]; then k_note_swap 5<"$k_path"; else k_note_swap; fi
}

# Descriptor 5 is the original, by which a file that another writer has renamed into its place is noticed.
k_note_swap() {
    k_dressed=''
    if [ "$k_expected" != absent ] && [ -f "$k_path" ] && k_copy_attributes 2>/dev/null; then
        k_set_attributes "$k_new" "$k_wanted_mode" "$k_wanted_owner" && k_dressed=1 || return
    fi
    k_examine k_presume && k_expect "$k_expected" || return
    k_before=$k_is k_old_sum=$k_sum k_old_owner=$k_owner k_old_mode=$k_mode k_old_size=$k_size
    [ "$k_links" -le 1 ] || k_in_place=1
    if [ -n "$k_dressed" ]; then
        k_parse_status "$k_new_status" && k_add_new_content
    elif [ "$k_before" = absent ]; then
        k_dress_new_file
    else
        k_dress_like_original && k_fingerprint_new
    fi || return
    [ -z "$k_syncer" ] || k_await_syncs || return
    if [ "$k_sum" != "${k_wanted_sum:-$k_sum}" ]; then
        k_fail "the new content has the SHA-256 $k_sum, not $k_wanted_sum"
        return
    fi
    k_after=$k_is
    if [ "$k_before" = absent ]; then
        k_write_note replace absent "$k_after" && k_sync "$k_new" "$k_note" || return
        k_in_place=''
        ! k_exists "$k_path" || k_abandon_stale
        return
    fi
    # Only root can give a file away, so another user's file is written in place.
    [ -n "$k_wanted_owner" ] || [ "$k_owner" = "$k_old_owner" ] || k_in_place=1
    # So is one whose mode the file system would not give to the new file.
    [ -n "$k_wanted_mode" ] || [ "$k_mode" = "$k_old_mode" ] || k_in_place=1
    k_back_up && k_write_note replace "$k_before" "$k_after" && k_sync "$k_new" "$k_backup" "$k_note" || return
    # shellcheck disable=SC3013 # POSIX has -ef and -nt since 2024, and every shell long before.
    if [ ! "$k_path" -ef /proc/self/fd/5 ] || { [ "$k_path" -nt "$k_backup" ] && [ "$k_path" -nt "$k_note" ]; }; then
        k_abandon_stale
    fi
}

k_swap() {
    if [ -z "$k_in_place" ]; then
        k_rename_into_place && return
        [ "$k_before" != absent ] && k_mount_points | grep -qxF -e "$k_path" || return
        true >"$k_complaints"
    fi
    k_overwrite
}

k_abandon_stale() {
    rm -f "$k_note" "$k_backup"
    k_is=changed
    k_expect "$k_before"
}

k_fingerprint_new() {
    [ -f "$k_new" ] || k_fail "$k_new is gone" || return
    k_attributes "$k_new" && k_add_new_content
}

# Content that came within the request, and that no validator has had, needs no hash if all of it is there.
k_add_new_content() {
    [ "$k_size" = "$k_sent_size" ] || { k_add_content "$k_new"; return; }
    k_sum=$k_wanted_sum k_is=$k_is$k_wanted_sum
}

# Also takes its fingerprint. A folder's default access list overrides the mask, so the mode is looked at.
k_dress_new_file() {
    if [ -n "$k_masked_mode" ] && k_fingerprint_new && [ "0$k_mode" = "$k_masked_mode" ]; then return 0; fi
    k_set_attributes "$k_new" "$k_wanted_mode" "$k_wanted_owner" || return
    # Some file systems have no modes.
    [ -n "$k_wanted_mode" ] || chmod 644 "$k_new" 2>/dev/null
    k_fingerprint_new
}

# Where cp can't copy the attributes.
k_dress_like_original() {
    chown "$k_old_owner" "$k_new" 2>/dev/null
    k_set_attributes "$k_new" "$k_wanted_mode" "$k_wanted_owner" || return
    [ -n "$k_wanted_mode" ] || chmod "$k_old_mode" "$k_new" 2>/dev/null || true
}

# GNU cp carries over access lists and security labels, but only together with the mode. The new content must never have
# the old, perhaps wider mode, so the mode is changed on an empty file in between.
k_copy_attributes() {
    [ -n "$k_wanted_mode" ] || { k_cp_attributes "$k_path" "$k_new"; return; }
    k_cp_attributes "$k_path" "$k_new.mode" && chmod "00$k_wanted_mode" "$k_new.mode" &&
        k_cp_attributes "$k_new.mode" "$k_new"
    k_code=$?
    rm -f "$k_new.mode"
    return "$k_code"
}

k_cp_attributes() {
    cp --attributes-only --preserve=all --no-preserve=timestamps,links "$1" "$2"
}

k_back_up() {
    cp -af "$k_path" "$k_backup" && k_hash_sized "$k_backup" "$k_old_size" && [ "$k_sum" = "$k_old_sum" ] && return
    rm -f "$k_backup"
    k_fingerprint "$k_path" && k_expect "$k_before" && k_fail "can't keep a backup of $k_path in $k_run"
}

# For a file that has other names, is a mount point, or can't be replaced by this user.
k_overwrite() {
    k_write_note overwrite "$k_before" "$k_after" && sync "$k_note" || return
    if k_set_attributes "$k_path" "$k_wanted_mode" "$k_wanted_owner" && cat "$k_new" >"$k_path" && sync "$k_path"; then
        rm -f "$k_new"
        k_keep_special_bits
        k_fingerprint "$k_path" && k_write_note overwrite "$k_before" "$k_is"
    else
        k_put_back_content 2>/dev/null
        return 1
    fi
}

# Writing to a file, or changing its owner, clears its set-id bits.
k_keep_special_bits() {
    k_mode=${k_wanted_mode:-$k_old_mode}
    [ "${#k_mode}" -lt 4 ] || chmod "$k_mode" "$k_path" 2>/dev/null
}

# k_link CHANGE PATH EXPECTED TARGET OWNER
k_link() {
    k_select "$1" "$2"
    k_make_parents "$k_path" && k_replace_link "$3" "$4" "$5" || k_give_up
}

k_replace_link() {
    k_examine k_fingerprint && k_expect "$1" || return
    k_before=$k_is
    if [ "$k_before" != absent ]; then
        if [ "$k_links" -le 1 ]; then
            cp -af "$k_path" "$k_backup"
        else
            ln "$k_path" "$k_backup" 2>/dev/null || k_refuse_copy "it has other names"
        fi || return
        [ -L "$k_backup" ] || sync "$k_backup" || return
    fi
    ln -sfn -- "$2" "$k_new" && k_set_attributes "$k_new" '' "$3" && k_fingerprint "$k_new" || return
    k_write_note replace "$k_before" "$k_is" && k_sync "$k_note" && k_rename_into_place
}

# k_directory CHANGE PATH EXPECTED MODE OWNER
k_directory() {
    k_select "$1" "$2"
    k_make_parents "$k_path" && k_examine k_attributes && k_expect "$3" && k_make_directory "$4" "$5" || k_give_up
}

k_make_directory() {
    k_write_note directory absent '' || return
    [ -n "$1" ] || umask 022
    mkdir "$k_path"
    k_code=$?
    umask 077
    if [ "$k_code" != 0 ]; then
        rm -f "$k_note"
        if k_exists "$k_path"; then k_verdict=stale; fi
        return 1
    fi
    k_set_attributes "$k_path" "$1" "$2" || { rmdir "$k_path"; return 1; }
    k_sync "$k_note" "$k_folder" 2>/dev/null || k_sync "$k_note"
}

# k_permit CHANGE PATH EXPECTED MODE OWNER: changes the mode or owner, and nothing else.
k_permit() {
    k_select "$1" "$2"
    k_examine k_attributes && k_expect "$3" || return
    k_before=$k_is k_wanted_mode=$4 k_old_mode=$k_mode
    k_write_note attributes "$k_before" '' && k_sync "$k_note" || return
    if ! k_set_attributes "$k_path" "$4" "$5"; then
        k_put_back_attributes 2>/dev/null
        return 1
    fi
    k_keep_special_bits
    k_attributes "$k_path" && k_write_note attributes "$k_before" "$k_is" || return
    sync "$k_path" 2>/dev/null || true
}
