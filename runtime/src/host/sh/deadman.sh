# shellcheck shell=sh disable=SC2015,SC2034,SC2154
# The dead-man switch: a timer on the host that undoes a step unless kflow disarms it first.
#
# Disarming and reverting compete to create one link, `verdict`. Only the winner acts.

k_select_switch() {
    k_deadman=$k_run/deadman-$1
    k_unit=kflow-deadman-$k_run_id-$1.service
}

# k_replace_text FILE TEXT
k_replace_text() {
    printf '%s\n' "$2" >"$1.new" && sync "$1.new" && mv -f "$1.new" "$1"
}

# k_arm ID HUNDREDTHS UNDO PROGRAM: arming again replaces the undo and moves the deadline.
k_arm() {
    k_select_switch "$1"
    [ ! -L "$k_deadman/verdict" ] || { k_say decided "$(readlink "$k_deadman/verdict")"; return; }
    k_is_current || k_fail "a later resume or rollback of this run has taken over the host" || return
    mkdir -p "$k_deadman" && k_replace_text "$k_deadman/undo" "k_undo() {$k_nl$3$k_nl}" || return
    k_clock
    k_replace_text "$k_deadman/deadline" "$k_boot $((k_now + $2))" || return
    [ -e "$k_deadman/timer" ] || k_start_timer "$1" "$4" || { rm -f "$k_deadman/timer"; return 1; }
    sync "$k_deadman" "$k_run" || return
    [ ! -L "$k_deadman/verdict" ] || { k_say decided "$(readlink "$k_deadman/verdict")"; return; }
    [ ! -e "/etc/systemd/system/$k_unit" ] || k_say persistent
}

k_start_timer() {
    k_replace_text "$k_deadman/timer" "$2
export PATH=$(k_quote "$PATH") HOME=$(k_quote "${HOME-}")
cd $(k_quote "$PWD")
umask $k_umask
k_begin $(k_quote "$k_state") $k_run_id 999999999 $k_recipe
k_count_down $1 3>/dev/null" || return
    if [ "$k_uid" != 0 ] || [ -n "$k_override" ] || [ ! -d /run/systemd/system ] || ! k_install_unit 2>/dev/null; then
        k_remove_unit
        (umask "$k_umask" && exec setsid sh "$k_deadman/timer" >/dev/null 2>&1 3>&- 4<&- &)
    fi
    k_tries=0
    until [ -s "$k_deadman/process" ]; do
        [ $((k_tries += 1)) -le 300 ] || k_fail "the dead-man switch's timer did not start" || return
        k_nap
    done
}

k_install_unit() {
    printf '%s\n' '[Unit]' 'Description=kflow dead-man switch' 'After=network.target' \
        '[Service]' "ExecStart=/bin/sh $k_deadman/timer" 'KillMode=process' >"/etc/systemd/system/$k_unit" &&
        chmod 644 "/etc/systemd/system/$k_unit" &&
        ln -sf "../$k_unit" "/etc/systemd/system/multi-user.target.wants/$k_unit" &&
        sync "/etc/systemd/system/$k_unit" /etc/systemd/system /etc/systemd/system/multi-user.target.wants &&
        systemctl start "$k_unit" >/dev/null 3>&- 4<&-
}

k_remove_unit() {
    [ ! -e "/etc/systemd/system/$k_unit" ] ||
        rm -f "/etc/systemd/system/$k_unit" "/etc/systemd/system/multi-user.target.wants/$k_unit"
}

# The undo may hold secrets, so it goes as soon as it can't be needed.
k_dismantle() {
    k_remove_unit
    rm -f "$k_deadman/undo" "$k_deadman/timer"
}

# The timer's main function. After a reboot the deadline counts as past.
k_count_down() {
    k_select_switch "$1"
    k_mark=''
    echo "$k_self" >"$k_deadman/process"
    while [ ! -L "$k_deadman/verdict" ] && read -r k_armed_boot k_fires_at <"$k_deadman/deadline"; do
        k_clock
        [ "$k_armed_boot" = "$k_boot" ] && [ "$k_now" -lt "$k_fires_at" ] || break
        sleep 0.5 || sleep 1
    done
    ln -s revert "$k_deadman/verdict"
    if [ "$(readlink "$k_deadman/verdict")" = revert ] && [ ! -e "$k_deadman/result" ]; then
        sync "$k_deadman"
        k_revert
    fi
    k_dismantle
}

k_revert() {
    # shellcheck disable=SC1091 # Written by k_arm.
    if k_stop_attempt && . "$k_deadman/undo" && k_undo; then
        k_result=reverted
    else
        k_result="failed$k_nl$(tail -n 5 "$k_at.err")"
    fi
    rm -f "$k_run/attempt-${k_deadman##*/}"-undo-*.*
    k_replace_text "$k_deadman/result" "$k_result"
}

# Ends the step's command, or waits for its change of a path, so that nothing changes behind the undo.
k_stop_attempt() {
    k_at=''
    [ -s "$k_deadman/attempt" ] && read -r k_at <"$k_deadman/attempt" || return 0
    k_tries=0
    while k_read_record && [ -z "$k_exit" ] && k_is_running && [ $((k_tries += 1)) -le 300 ]; do
        [ -z "$k_group" ] || [ -n "$k_ended" ] || k_kill "$k_group" || break
        k_nap
    done
    return 0
}

# k_has_fired ID
k_has_fired() {
    k_select_switch "$1"
    [ "$(readlink "$k_deadman/verdict" 2>/dev/null)" != revert ] || k_say fired
}

# k_disarm ID
k_disarm() {
    k_select_switch "$1"
    [ -d "$k_run" ] || k_fail "the host has lost this run's records" || return
    # The verdict also stops a request to arm that is still on its way.
    mkdir -p "$k_deadman" || return
    ln -s commit "$k_deadman/verdict" 2>/dev/null
    k_decided=$(readlink "$k_deadman/verdict") || k_fail "can't write in $k_deadman" || return
    if [ "$k_decided" = commit ]; then
        sync "$k_deadman" && k_dismantle && k_say disarmed
        return
    fi
    read -r k_timer <"$k_deadman/process"
    # shellcheck disable=SC2086 # The timer's boot, process id and start time.
    if [ ! -e "$k_deadman/result" ] && k_is_alive $k_timer; then
        k_say reverting
    elif [ -e "$k_deadman/result" ]; then
        k_say result "$(cat "$k_deadman/result")"
    elif [ "${k_timer%% *}" != "$k_boot" ] && [ -e "/etc/systemd/system/$k_unit" ]; then
        k_say reverting
    else
        k_say result "failed${k_nl}the revert was interrupted"
    fi
}
