# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# A file in /proc or /sys is a setting of the kernel. It can't be replaced, copied or synced, so it is written in place,
# and its note holds the values themselves.

# Sets k_is to `=` and the value. Of a list such as `always [never]`, that is the choice in brackets.
k_read_setting() {
    k_is=$(cat "$k_path") || return
    case $k_is in *\[*\]*) k_is=${k_is#*\[} k_is=${k_is%%\]*} ;; esac
    k_is="=$k_is"
}

# k_write_setting VALUE: the kernel wants it in one write, and only cat says why it was refused.
k_write_setting() {
    printf '%s\n' "$1" | cat >"$k_path"
}

# k_setting CHANGE PATH VALUE
k_setting() {
    k_select "$1" "$2"
    k_take_turn "$k_queue" && k_read_setting || return
    k_before=$k_is
    k_write_note setting "$k_before" '' && k_sync "$k_note" && k_write_setting "$3" || return
    k_read_setting && k_write_note setting "$k_before" "$k_is"
}

# A setting that has gone with its process or device needs no undo.
k_compare_setting() {
    [ -e "$k_path" ] || { k_stand=before; return; }
    k_read_setting || return
    k_is=${k_pretended:-$k_is}
    if [ "$k_is" = "$k_before" ]; then k_stand=before; elif [ "$k_is" = "${k_after:-$k_is}" ]; then k_stand=after; fi
}
