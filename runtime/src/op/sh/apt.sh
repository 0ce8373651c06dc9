# shellcheck shell=sh disable=SC2154
# The package functions for apt.

export DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none NEEDRESTART_MODE=l UCF_FORCE_CONFFOLD=1

installed() {
    # shellcheck disable=SC2016 # dpkg-query's own syntax.
    list=$(dpkg-query -W -f '${db:Status-Status} ${binary:Package} ${Version}\n') || return
    printf '%s\n' "$list" | awk '$1 != "not-installed" && $1 != "config-files" { print $2, $3 }'
}

held() {
    apt-mark showhold
}

sources() {
    find /etc/apt/sources.list /etc/apt/sources.list.d /etc/apt/keyrings /etc/apt/trusted.gpg.d \
        ! -type d -exec sha256sum {} + 2>/dev/null | sort
}

# Repeats a command while someone else holds one of the package locks, for ten minutes at most.
# apt's own DPkg::Lock::Timeout covers neither the index nor the download cache.
patiently() {
    tries=0
    while :; do
        "$@" 2>"$notes.errors"
        code=$?
        if [ "$code" = 0 ] || ! grep -Eq 'Could not get lock|was locked by|is locked by' "$notes.errors"; then break; fi
        [ "$1" != after_recording ] || [ -z "${forward-}" ] || rm -f "$notes.before"
        [ $((tries += 1)) -le 200 ] || break
        echo "waiting for the package lock: $(head -n 1 "$notes.errors")"
        sleep 3
    done
    cat "$notes.errors" >&2
    return "$code"
}

apt_get() {
    set -- after_recording apt-get -q -y -o Dpkg::Use-Pty=0 -o APT::Get::AutomaticRemove=false -o APT::Get::Purge=false \
        -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
    patiently "$@" && return
    grep -q 'dpkg was interrupted' "$notes.errors" || return "$code"
    patiently dpkg --force-confdef --force-confold --configure -a && patiently "$@"
}

set_hold() {
    if [ "$1" = on ]; then verb=hold; else verb=unhold; fi
    shift
    patiently apt-mark "$verb" "$@"
}

# One source that fails must not stop packages from the others, but the index does not count as fresh then.
refresh() {
    refreshed=1
    if patiently apt-get -q update && ! grep -q '^[EW]: Failed to fetch' "$notes.errors"; then
        printf '%s\n' "$sources_now" >"$stamp"
    fi
}

# resolve PATTERN NAME...: sets $wanted to arguments for apt-get. apt-cache lists the newest version first.
resolve() {
    pattern=$1 wanted=''
    shift
    [ -n "$pattern" ] || { wanted=$*; return; }
    for name; do
        offered=$(apt-cache madison "$name" | awk '$NF == "Packages" { print $3 }')
        for candidate in $offered ''; do
            # shellcheck disable=SC2254 # The version is a pattern.
            case $candidate in $pattern | *:$pattern | $pattern-* | *:$pattern-*) break ;; esac
        done
        [ -n "$candidate" ] || return 1
        wanted="$wanted $name=$candidate"
    done
}

# shellcheck disable=SC2086 # A list of packages.
install_packages() {
    refreshed=''
    if sources_changed; then refresh; fi
    until resolve "$@" && apt_get -o APT::Cmd::Pattern-Only=true --allow-downgrades install $wanted; do
        if [ -n "$pattern" ] && [ -z "$candidate" ]; then
            [ -z "$refreshed" ] ||
                fail "no version of $name matches $pattern; the sources offer: $(echo $offered | cut -c 1-400)"
        elif [ -n "$refreshed" ] ||
            ! grep -Eq 'Unable to locate|no installation candidate|to fetch|[Uu]nmet dep|broken pack' "$notes.errors"; then
            return 1
        fi
        refresh
    done
}

# spares ALLOWED ARGUMENT...: succeeds if apt-get can do it, and would remove only allowed packages.
spares() {
    allowed=$1 others=''
    shift
    plan=$(apt-get -s -o APT::Get::AutomaticRemove=false --allow-downgrades "$@" 2>&1) || return
    for gone in $(printf '%s\n' "$plan" | awk '$1 == "Remv" { print $2 }'); do
        for name in $allowed ''; do [ "${name%:*}" != "${gone%:*}" ] || break; done
        [ -n "$name" ] || others="$others $gone"
    done
    [ -z "$others" ] || plan="that would also remove:$others"
    [ -z "$others" ]
}

check_removal() {
    spares "$*" remove "$@" || fail "$plan"
}

remove_packages() {
    check_removal "$@"
    apt_get remove "$@"
}

# go_back ADDED DROPPED MOVED NAMED: a dependency whose old version has left the mirror may stay upgraded.
# shellcheck disable=SC2086 # Lists of packages.
go_back() {
    removals=''
    for name in $1; do removals="$removals $name-"; done
    if spares "$1" install $removals $2 $3; then
        apt_get --allow-downgrades install $removals $2 $3
    elif spares "$1" install $removals $2 $4; then
        apt_get --allow-downgrades install $removals $2 $4
    else
        fail "$plan"
    fi
}

# Prints the state of every package, for planning.
survey() {
    # shellcheck disable=SC2016 # dpkg-query's own syntax.
    dpkg-query -W -f '${db:Status-Want}|${db:Status-Status}|${Package}|${Architecture}|${Version}|${Provides}\n'
}

# offers NAME...: prints the versions in the index as it is, one package and version a line.
offers() {
    apt-cache madison "$@" | awk '$NF == "Packages" { print $1, $3 }'
}
