# shellcheck shell=sh
# Prints the exit code of each guard. It stops after one that does not hold, because a change may follow that, and after
# a second or two, because slow guards gain nothing from going together.
k_guards() {
    IFS=. read -r k_begun _ </proc/uptime
    for k_guard; do
        (set -- && eval "$k_guard") >/dev/null 2>&1
        k_code=$?
        echo "$k_code"
        IFS=. read -r k_now _ </proc/uptime
        [ "$k_code" = 0 ] && [ $((k_now - k_begun)) -lt 2 ] || return 0
    done
}
