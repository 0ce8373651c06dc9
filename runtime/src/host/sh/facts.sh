# shellcheck shell=sh
# A probe that prints what `facts()` gives, as lines of a name and a value.

for release in /etc/os-release /usr/lib/os-release; do
    [ -r "$release" ] || continue
    # shellcheck disable=SC1090 # os-release is defined as shell assignments.
    . "$release"
    break
done
read -r kernel </proc/sys/kernel/osrelease
read -r name </proc/sys/kernel/hostname
read -r boot </proc/sys/kernel/random/boot_id
machine=''
[ ! -r /etc/machine-id ] || read -r machine </etc/machine-id
init=unknown
if [ -d /run/systemd/system ]; then init=systemd; elif [ -r /proc/1/comm ]; then read -r init </proc/1/comm; fi
read -r _ memory _ </proc/meminfo

printf '%s %s\n' id "${ID-linux}" like "${ID_LIKE-}" version "${VERSION_ID-}" codename "${VERSION_CODENAME-}" \
    arch "$(uname -m)" kernel "$kernel" hostname "$name" machine_id "$machine" boot_id "$boot" \
    user "$(id -un || id -u)" home "${HOME-}" cpus "$(nproc || grep -c ^processor /proc/cpuinfo)" \
    memory_kb "$memory" init "$init"

PATH=$PATH:/usr/sbin:/sbin
if command -v ip >/dev/null; then
    ip -o addr show | while read -r _ _ _ address rest; do
        case $rest in *"scope global"*) printf 'address %s\n' "${address%/*}" ;; esac
    done
else
    for address in $(hostname -I); do printf 'address %s\n' "$address"; done
fi
exit 0
