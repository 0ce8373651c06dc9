# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# The folders that a run made on the way to a path. They are listed in the file `parents`, so that an undo can remove
# them. A later line with a `-` before the path says that the folder there is no longer the one that the run made.

# k_make_parents PATH: lists each folder before making it.
k_make_parents() {
    until [ -d "${1%/*}/" ]; do
        k_missing=${1%/*}
        until [ -d "${k_missing%/*}/" ]; do k_missing=${k_missing%/*}; done
        printf '%s\n' "$k_missing" >>"$k_run/parents" || return
        umask 022
        k_complaint=$(mkdir "$k_missing" 2>&1)
        umask 077
        [ -d "$k_missing" ] || k_fail "$k_complaint" || return
        sync "$k_run/parents" "${k_missing%/*}/"
    done
}

# k_is_made FOLDER
k_is_made() {
    [ -e "$k_run/parents" ] && k_listed=$(grep -xF -e "$1" -e "-$1" "$k_run/parents") &&
        [ "${k_listed##*"$k_nl"}" = "$1" ]
}

# k_was_made FOLDER: at any time of the run.
k_was_made() {
    [ -e "$k_run/parents" ] && grep -qxF -e "$1" "$k_run/parents"
}

# Removes the empty folders above the path that this run made, whichever of its changes made them.
k_remove_parents() {
    k_above=${k_path%/*}
    while k_is_made "$k_above"; do
        [ ! -d "$k_above" ] || rmdir "$k_above" 2>/dev/null || break
        printf -- '-%s\n' "$k_above" >>"$k_run/parents"
        k_above=${k_above%/*}
    done
    return 0
}

# Before the path is removed: the made folders at and below it go with it, and are noted for its undo.
k_unlist_parents() {
    [ -e "$k_run/parents" ] && [ -d "$k_path" ] || return 0
    k_going=$(while IFS= read -r k_made; do
        case $k_made/ in ("$k_path"/*) ! k_is_made "$k_made" || printf '%s\n' "$k_made" ;; esac
    done <"$k_run/parents")
    [ -n "$k_going" ] || return 0
    printf '%s\n' "$k_going" >"$k_note.parents" && sed 's/^/-/' "$k_note.parents" >>"$k_run/parents" &&
        sync "$k_note.parents" "$k_run/parents"
}

k_relist_parents() {
    [ ! -e "$k_note.parents" ] || { cat "$k_note.parents" >>"$k_run/parents" && rm -f "$k_note.parents"; }
}

# k_list_leftovers LOCATION PATH: names what is in a folder, and looks into the folders that the run made there.
k_list_leftovers() {
    for k_entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        if [ -d "$k_entry" ] && [ ! -L "$k_entry" ] && k_was_made "$2/${k_entry##*/}"; then
            k_list_leftovers "$k_entry" "$2/${k_entry##*/}"
        elif k_exists "$k_entry"; then
            k_say holds "$2/${k_entry##*/}"
        fi
    done
}
