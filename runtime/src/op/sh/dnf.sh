# shellcheck shell=sh disable=SC2154
# The package functions for dnf, which waits for its lock by itself. Holds need its versionlock plugin.

installed() {
    rpm -qa --qf '%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n' >"$notes.list" && sed '/^gpg-pubkey /d' "$notes.list"
}

# dnf 4 prints NAME-EPOCH:VERSION-RELEASE.*, and dnf 5 a paragraph for each package.
held() {
    dnf -q -C versionlock list 2>/dev/null | sed -n 's/^Package name: //p; s/^\([^ !]*\)-[0-9]*:[^ ]*$/\1/p'
}

sources() {
    find /etc/yum.repos.d ! -type d -exec sha256sum {} + 2>/dev/null | sort
}

set_hold() {
    if [ "$1" = on ]; then verb=add; else verb=delete; fi
    shift
    dnf -y versionlock "$verb" "$@" || fail "holding a package needs dnf's versionlock plugin"
}

install_packages() {
    pattern=$1
    shift
    for name; do
        shift
        set -- "$@" "$name${pattern:+-$pattern}"
    done
    if ! sources_changed && after_recording dnf -y install "$@"; then return; fi
    [ -e "$notes.before" ] || after_recording true
    dnf -y --refresh install "$@" && printf '%s\n' "$sources_now" >"$stamp"
}

check_removal() {
    complaint=$(rpm -e --test "$@" 2>&1) || fail "$complaint"
}

remove_packages() {
    check_removal "$@"
    after_recording dnf -y --setopt=clean_requirements_on_remove=False remove "$@"
}

# go_back ADDED DROPPED MOVED NAMED: old versions return first, as the new ones may need the added packages.
# shellcheck disable=SC2046,SC2086 # Lists of packages.
go_back() {
    if [ -n "$3" ] && ! dnf -y install $(echo "$3" | tr '=' -); then
        [ -z "$4" ] || dnf -y install $(echo "$4" | tr '=' -) || return
    fi
    [ -z "$1" ] || remove_packages $1 || return
    [ -z "$2" ] || dnf -y install $(echo "$2" | tr '=' -)
}

# Prints the state of every package, for planning, in the form that dpkg-query has in apt.sh.
survey() {
    rpm -qa --qf 'install|installed|%{NAME}|%{ARCH}|%{EPOCHNUM}:%{VERSION}-%{RELEASE}|\n' || return
    for name in $(held); do printf 'hold||%s|||\n' "$name"; done
    for name; do
        if provider=$(rpm -q --whatprovides --qf '%{NAME}\n' "$name"); then
            printf 'install|installed|%s|||%s\n' "${provider%%[!A-Za-z0-9._+-]*}" "$name"
        fi
    done
}

offers() {
    dnf -q -C repoquery --qf '%{name} %{epoch}:%{version}-%{release}\n' "$@" 2>/dev/null
    return 0
}
