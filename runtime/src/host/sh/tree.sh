# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# Makes many new paths with a few processes, and removes them again.
#
# They arrive as a tar file. Its folders 0, 1 and so on hold what goes into each destination. `names` lists the paths, and
# `details` has the end of each one's fingerprint. That list and one of their attributes take the place of notes.

# k_plant CHANGE FOLDER OWNER SIZE SUM DESTINATION...
k_plant() {
    k_select "$1" "$2/"
    k_stage=$k_new k_new=$k_new/archive k_wanted_owner=$3 k_size_sent=$4 k_wanted_sum=$5 k_syncer=''
    shift 5
    mkdir "$k_stage" || return
    k_receive "$k_size_sent" && k_unpack && k_take_turn "$k_queue" && k_require_room "$@" && k_move_in "$@"
    k_code=$?
    k_delete "$k_stage"
    return "$k_code"
}

k_unpack() {
    [ -z "$k_syncer" ] || k_await_syncs || return
    k_hash_sized "$k_new" "$k_size_sent" || return
    [ "$k_sum" = "$k_wanted_sum" ] || k_fail "the files were damaged on their way" || return
    tar -xomp -f "$k_new" -C "$k_stage" && rm "$k_new" || return
    [ -z "$k_wanted_owner" ] || chown -hR -- "$k_wanted_owner" "$k_stage"/[0-9]* || return
    (cd "$k_stage" && xargs -0 stat -c '%f %u %g ' <names) >"$k_note.attributes" &&
        cp "$k_stage/details" "$k_note.details" && k_sync "$k_at" "$k_note.attributes" "$k_note.details" &&
        { sync -f "$k_stage" 2>/dev/null || sync; }
}

k_require_room() {
    k_number=0
    for k_destination; do
        for k_entry in "$k_stage/$k_number"/* "$k_stage/$k_number"/.[!.]* "$k_stage/$k_number"/..?*; do
            k_path=$k_destination/${k_entry#"$k_stage/$k_number/"}
            if k_exists "$k_path" && k_exists "$k_entry"; then
                rm -f "$k_note.attributes"
                k_is=present
                k_expect absent || return
            fi
        done
        k_number=$((k_number + 1))
    done
}

k_move_in() {
    k_number=0
    for k_destination; do
        # shellcheck disable=SC2016 # The inner shell's own arguments.
        find "$k_stage/$k_number" -mindepth 1 -maxdepth 1 -exec sh -c 'mv "$@" "$0/"' "$k_destination" {} + || return
        k_number=$((k_number + 1))
    done
    sync "$@" 2>/dev/null || true
}

# For the change CHANGE-NUMBER: does what k_read_note does, from the lists.
k_read_listed_note() {
    [ -e "${k_note%-*}.attributes" ] && [ -e "${k_note%-*}.details" ] || return 1
    k_after=$(sed -n "${k_note##*-}{p;q;}" "${k_note%-*}.attributes") k_before=absent
    case $k_after in
        '') return 1 ;;
        4*) k_how=directory ;;
        *) k_how=replace k_after=$k_after$(sed -n "${k_note##*-}{p;q;}" "${k_note%-*}.details") ;;
    esac
}

# k_uproot CHANGE FOLDER EPOCH_OF_THE_CHANGE [CHANGE PATH]...
k_uproot() {
    k_tree_change=$1 k_tree_folder=$2 k_tree_epoch=$3 k_one_change=''
    shift 3
    for k_argument; do
        if [ -z "$k_one_change" ]; then
            k_one_change=$k_argument
        else
            k_restore "$k_one_change" "$k_argument" "$k_tree_epoch" || return
            k_one_change=''
        fi
    done
    k_select "$k_tree_change" "$k_tree_folder/"
    k_delete "$k_new" && rm -f "$k_note.attributes" "$k_note.details"
}
