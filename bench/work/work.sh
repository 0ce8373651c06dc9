#!/bin/sh
# The floor: the same work as work.kf, with no journal, backup or diff. Arguments: the root and the host's name.
set -eu
cd "$1/$2"

for n in 0 1 2 3 4; do
    [ -d "d$n" ] || mkdir -m 755 "d$n"
done

for n in 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14; do
    path=d$((n % 5))/f$n.conf
    content="name = $2
port = $((8000 + n))"
    if ! echo "$content" | cmp -s - "$path"; then
        echo "$content" >"$path.new"
        chmod 644 "$path.new"
        mv "$path.new" "$path"
    fi
done

for n in 0 1 2 3 4 5 6 7 8 9; do
    grep -qsxF "key$n = $n" settings.conf || echo "key$n = $n" >>settings.conf
done

for n in 0 1 2 3 4 5 6 7 8 9; do
    test -e "done$n" || touch "done$n"
done
