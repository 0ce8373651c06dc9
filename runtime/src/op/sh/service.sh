# shellcheck shell=sh disable=SC2154
# Brings $unit to a state through systemctl. The file $stopped exists while an undo has left the unit stopped.

property() {
    value=$(systemctl show --property "$1" -- "$unit") && printf '%s\n' "${value#*=}"
}

explain() {
    systemctl status --no-pager --full --lines 15 -- "$unit" >&2
    exit 1
}

# A unit that failed too often refuses to start until its failures are forgotten.
launch() {
    [ "$(property ActiveState)" != failed ] || systemctl reset-failed -- "$unit"
    systemctl "$1" -- "$unit" || explain
}

forward() {
    rm -f "$stopped"
    for verb; do
        case $verb in
            daemon-reload) systemctl daemon-reload || exit ;;
            start | restart) launch "$verb" ;;
            reload) systemctl reload -- "$unit" || explain ;;
            *) systemctl "$verb" -- "$unit" || exit ;;
        esac
    done
}

# A restored unit file has its old date, which systemd takes for unchanged, so every undo reloads.
undo() {
    systemctl daemon-reload || exit
    for verb; do
        case $verb:$(property LoadState) in
            stop:not-found | disable:not-found) ;;
            stop:*)
                systemctl stop -- "$unit" && true >"$stopped" || exit
                [ "$(property ActiveState)" != failed ] || systemctl reset-failed -- "$unit"
                ;;
            *) forward "$verb" ;;
        esac
    done
}

# Runs when the step's files are back. The unit may have gone with them.
repeat() {
    systemctl daemon-reload || exit
    [ $# -gt 0 ] && [ ! -e "$stopped" ] || exit 0
    case $(property LoadState) in not-found | masked) exit 0 ;; esac
    if [ "$1" = reload ] && [ "$(property ActiveState)" = active ]; then forward reload; else launch restart; fi
    [ "$(property ActiveState)" != failed ] || explain
}
