# shellcheck shell=sh disable=SC2034,SC2154
# The start of the program that runs on a host: replies, the greeting, and the choice of folders.
#
# The files of this folder are one program, so they share variables. Every name starts with k_ and none is exported.
# Descriptor 3 carries replies and 4 carries uploads; no command of a recipe inherits either. Here-documents are
# avoided because some shells keep them in /tmp, and `:` because a failed redirection of it ends the shell.

k_nl='
'
k_temp=''

# k_say TAG [TEXT]: ends a frame. Whatever was written to descriptor 3 since the last frame is part of its text.
k_say() {
    printf '%s\n%s %s\n' "${2-}" "$k_mark" "$1" >&3
}

k_fail() {
    printf '%s\n' "$*" >&2
    return 1
}

# k_query COMMAND...: runs one of this program's own commands, with its complaints as the reply's last text.
k_query() {
    "$@" 2>&3
}

k_nap() {
    sleep 0.1 2>/dev/null || sleep 1
}

# Sets k_now to hundredths of a second since boot, which no change of the clock disturbs.
k_clock() {
    read -r k_now k_ignored </proc/uptime
    k_now=$((${k_now%.*} * 100 + 1${k_now#*.} - 100))
}

# k_process PID: sets k_pid and k_started. Fails if the process is gone or a zombie.
k_process() {
    { read -r k_status <"/proc/$1/stat"; } 2>/dev/null || return 1
    k_pid=${k_status%% *}
    # The command's name may hold brackets too. `##` would take dash longer than all the rest.
    while [ "$k_status" != "${k_status%%\)*}" ]; do k_status=${k_status#*\)}; done
    # shellcheck disable=SC2086 # The fields after the name are numbers and one letter.
    set -- $k_status
    k_started=${20}
    [ "$1" != Z ]
}

k_choose_state() {
    if [ -n "$1" ]; then
        k_state=$1
    elif [ "$k_uid" = 0 ]; then
        k_state=/var/lib/kflow
    else
        k_state=${XDG_STATE_HOME:-$HOME/.local/state}/kflow/host
        k_above=$k_state
        while [ -n "$k_above" ] && [ ! -e "$k_above" ]; do k_above=${k_above%/*}; done
        if [ ! -w "$k_above/" ] || { [ ! -d "$k_state" ] && k_is_mine "/var/tmp/kflow-$k_uid"; }; then
            k_state=/var/tmp/kflow-$k_uid
        fi
    fi
}

k_is_mine() {
    [ -d "$1" ] && [ ! -L "$1" ] && [ "$(stat -c %u "$1")" = "$k_uid" ]
}

# k_begin STATE_OVERRIDE RUN EPOCH RECIPE_KEY
k_begin() {
    k_umask=$(umask) k_id=$(id) k_epoch=$3 k_recipe=$4 k_run_id=$2 k_override=$1
    k_uid=${k_id#uid=}
    k_uid=${k_uid%%[!0-9]*}
    umask 077
    k_choose_state "$1"
    k_run=$k_state/runs/$2
    read -r k_boot </proc/sys/kernel/random/boot_id
    k_process $$
    k_self="$k_boot $$ $k_started"
    # A change that has begun must finish when the link goes. Unlike ignoring, a handler is not inherited.
    trap : HUP PIPE
}

# k_hello MARK ALIAS_KEY STATE_OVERRIDE RUN EPOCH RECIPE_KEY
k_hello() {
    k_mark=$1 k_alias=$2
    shift 2
    for k_tool in cat chmod chown cp grep head id ln mkdir mktemp mv readlink rm rmdir sed sha256sum sleep stat sync tail; do
        command -v "$k_tool" >/dev/null || k_fail "the host has no \`$k_tool\`" || return
    done
    [ -r /proc/uptime ] || k_fail "the host has no /proc; kflow needs Linux" || return
    k_begin "$@"
    trap k_goodbye EXIT
    k_format='' k_machine=''
    [ ! -r "$k_state/format" ] || read -r k_format <"$k_state/format"
    [ ! -r /etc/machine-id ] || read -r k_machine </etc/machine-id
    k_say hello "$k_format$k_nl$k_machine$k_nl$k_boot$k_nl$k_state$k_nl${HOME-}$k_nl$PWD$k_nl$k_id"
    for k_marker in "$k_state/owed/$k_alias".*; do
        [ ! -e "$k_marker" ] || k_say owed "${k_marker##*/}"
    done
}

k_goodbye() {
    # bash can run this trap in a subshell that is killed just after it starts.
    k_process self && [ "$k_pid" = $$ ] && [ -n "$k_temp" ] && rm -rf "$k_temp"
}

# Sets k_temp to a private folder that has room. Nothing is executed from it.
k_make_temp() {
    [ -z "$k_temp" ] || [ ! -d "$k_temp" ] || return 0
    for k_place in "${TMPDIR:-/tmp}" /var/tmp /dev/shm "${HOME:-/}"; do
        k_temp=$(mktemp -d "$k_place/kflow.XXXXXXXX") || continue
        echo >"$k_temp/room" && return
        rm -rf "$k_temp"
    done 2>/dev/null
    k_temp=''
    k_fail "no room for a command's output in ${TMPDIR:-/tmp}, /var/tmp, /dev/shm or the home folder"
}
