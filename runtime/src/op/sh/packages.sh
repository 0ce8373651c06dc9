# shellcheck shell=sh disable=SC2015,SC2154
# Changes packages and undoes that, through the functions of apt.sh or dnf.sh. It lists what is installed before and
# after, in files that start with $notes, so that an undo knows about dependencies and replaced packages too.

export LC_ALL=C
set -f

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

record() {
    installed >"$1.new" && sync "$1.new" && mv "$1.new" "$1"
}

# only_in A B: the lines of A whose package is not in B.
only_in() {
    awk 'FILENAME == ARGV[1] { seen[$1]; next } !($1 in seen)' "$2" "$1"
}

# changed_in A B: the lines of A whose package has another version in B.
changed_in() {
    awk 'FILENAME == ARGV[1] { seen[$1]; same[$0]; next } ($1 in seen) && !($0 in same)' "$2" "$1"
}

# Succeeds if the sources are not those of the last refresh.
sources_changed() {
    sources_now=$(sources | sha256sum)
    [ ! -r "$stamp" ] || [ "$(cat "$stamp")" != "$sources_now" ]
}

# The list is taken at the last moment, so that what others install meanwhile is not undone as ours.
after_recording() {
    [ -z "${forward-}" ] || record "$notes.before" || fail "can't list the installed packages"
    "$@"
}

# Takes $install, $version, $remove, $release and $hold. A held package is released while it changes.
# shellcheck disable=SC2086 # Lists of package names.
change() {
    held >"$notes.held" || fail "can't list the held packages"
    forward=1
    (
        [ -z "$release" ] || set_hold off $release || exit
        [ -z "$remove" ] || remove_packages $remove || exit
        [ -z "$install" ] || install_packages "$version" $install || exit
        [ -z "$hold" ] || set_hold on $hold
    )
    code=$?
    record "$notes.after"
    [ "$code" = 0 ] || restore_holds $release
    return "$code"
}

restore_holds() {
    for name; do
        if grep -qxF -e "$name" "$notes.held"; then
            held | grep -qxF -e "$name" || set_hold on "$name" || return
        elif held | grep -qxF -e "$name"; then
            set_hold off "$name" || return
        fi
    done
}

# undo NAME...
undo() {
    [ -e "$notes.held" ] || return 0
    [ -e "$notes.before" ] || { restore_holds "$@"; return; }
    [ -e "$notes.after" ] || record "$notes.after" || exit
    record "$notes.now" || exit
    only_in "$notes.after" "$notes.before" >"$notes.added"
    changed_in "$notes.before" "$notes.after" >"$notes.moved"
    only_in "$notes.before" "$notes.after" >"$notes.dropped"
    # What is already as it was needs no undo.
    added=$(awk 'FILENAME == ARGV[1] { here[$1]; next } $1 in here { print $1 }' "$notes.now" "$notes.added")
    moved=$(grep -vxFf "$notes.now" "$notes.moved" | tr ' ' =)
    dropped=$(only_in "$notes.dropped" "$notes.now" | tr ' ' =)
    named=''
    for name; do
        for entry in $moved; do
            [ "${entry%%[:=]*}" != "${name%:*}" ] || named="$named $entry"
        done
        if [ -n "$added$moved$dropped" ] && held | grep -qxF -e "$name"; then set_hold off "$name" || exit; fi
    done
    [ -z "$added$moved$dropped" ] || (go_back "$added" "$dropped" "$moved" "$named")
    code=$?
    restore_holds "$@" && [ "$code" = 0 ] && rm -f "$notes.before" "$notes.held"
}
