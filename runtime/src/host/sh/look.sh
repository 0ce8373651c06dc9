# shellcheck shell=sh disable=SC2034,SC2154
# Reads the state of paths. Paths are absolute and hold no newline.

# k_resolve PATH: sets k_real to the path with the links among its folders followed, or k_head to what is in the way.
k_resolve() {
    k_head=${1%/*} k_rest=${1##*/}
    until cd -P "$k_head/"; do
        if [ -z "$k_head" ] || [ -e "$k_head" ] || [ -L "$k_head" ]; then return 1; fi
        k_rest=${k_head##*/}/$k_rest k_head=${k_head%/*}
    done 2>/dev/null
    k_real=${PWD%/}/$k_rest
}

# Adds the working folder and those above it to k_folders. Their inodes tell when two paths are one place.
k_note_folders() {
    k_above=${PWD%/}
    while [ -n "$k_above" ]; do
        case $k_folders in *"$k_nl$k_above$k_nl"*) return ;; esac
        k_folders=$k_folders$k_above$k_nl k_above=${k_above%/*}
    done
}

# k_look_at PATH WANTS_CONTENT: describes the path, and each path that its links lead to.
k_look_at() {
    k_path=$1 k_hops=0
    while [ "$k_hops" -le 16 ]; do
        if ! k_resolve "$k_path"; then
            if [ -d "$k_head/" ]; then k_why=denied; else k_why=blocked; fi
            k_say "$k_why" "$k_path$k_nl$k_head"
            return
        fi
        k_note_folders
        [ -w . ] || if [ -w "$k_real" ]; then k_say overwritable "$k_path"; else k_say closed "$k_path"; fi
        if [ -L "$k_real" ]; then
            k_target=$(readlink "$k_real")
            k_say present "$k_path$k_nl$k_real$k_nl$k_target"
            k_found=$k_found$k_real$k_nl k_hops=$((k_hops + 1))
            case $k_target in
                /*) k_path=$k_target ;;
                *) k_path=${k_real%/*}/$k_target ;;
            esac
            while [ "$k_path" != / ] && [ "$k_path" != "${k_path%/}" ]; do k_path=${k_path%/}; done
        elif [ -e "$k_real" ]; then
            k_say present "$k_path$k_nl$k_real$k_nl"
            k_found=$k_found$k_real$k_nl
            if [ "$2" = c ] && [ -f "$k_real" ] && [ -r "$k_real" ]; then k_wanted=$k_wanted$k_real$k_nl; fi
            return
        else
            k_say absent "$k_path$k_nl$k_real$k_nl$PWD"
            return
        fi
    done
}

# k_look FLAGGED_PATH...: a leading `c` asks for a small file's content too. Two processes serve all the paths.
k_look() (
    k_found='' k_folders=$k_nl k_wanted=$k_nl k_small='' k_budget=1048576
    for k_asked; do
        k_look_at "${k_asked#?}" "${k_asked%%/*}"
    done
    [ "$k_found$k_folders" != "$k_nl" ] || exit 0
    set -f
    IFS=$k_nl
    # shellcheck disable=SC2086 # One path a line.
    k_lines=$(stat -c '%s:%f:%u:%g:%U:%G:%h:%d,%i:%n' $k_found $k_folders)
    k_say stat "$k_lines"
    for k_line in $k_lines; do
        k_size=${k_line%%:*} k_real=/${k_line#*/}
        case $k_wanted in *"$k_nl$k_real$k_nl"*) ;; *) continue ;; esac
        if [ "$k_size" -le 131072 ] && [ "$k_size" -le "$k_budget" ]; then
            k_small=$k_small$k_real$k_nl k_budget=$((k_budget - k_size))
        fi
    done
    [ -n "$k_small" ] || exit 0
    k_say names "$k_small"
    # shellcheck disable=SC2086 # One path a line.
    if cat $k_small >&3; then k_say contents; else k_say noise; fi
)

k_require_file() {
    [ -f "$1" ] || [ ! -e "$1" ] || k_fail "$1 is not a regular file"
}

# k_read PATH MOST_BYTES
k_read() {
    k_require_file "$1" || return
    head -c "$2" "$1" >&3 && k_say content
}

# k_hash PATH: sets k_sum.
k_hash() {
    k_sum=$(sha256sum <"$1") && k_sum=${k_sum%% *}
}

# k_hash_sized PATH SIZE: OpenSSL uses the processor's hash instructions, but is slow to start.
k_hash_sized() {
    if [ "$2" -gt 8388608 ] && k_sum=$(openssl dgst -sha256 <"$1" 2>/dev/null); then
        k_sum=${k_sum##* }
    else
        k_hash "$1"
    fi
}

k_digest() {
    k_require_file "$1" && k_size=$(stat -L -c %s "$1") && k_hash_sized "$1" "$k_size" && k_say sum "$k_sum"
}

# k_survey FOLDER NAME...: describes those that exist. Each name starts with `./`.
k_survey() (
    cd "$1" 2>/dev/null || exit 0
    shift
    k_files='' k_targets=''
    for k_name; do
        if [ -L "$k_name" ]; then
            k_target=$(readlink "$k_name")
            k_targets=$k_targets$k_name$k_nl${k_target%%"$k_nl"*}$k_nl
        elif [ -f "$k_name" ]; then
            k_files=$k_files$k_name$k_nl
        fi
    done
    k_say links "$k_targets"
    stat -c '%s:%f:%u:%g:%U:%G:%h:%d,%i:%n' "$@" >&3 2>/dev/null
    k_say stat
    set -f
    IFS=$k_nl
    # shellcheck disable=SC2086 # One name a line.
    [ -z "$k_files" ] || sha256sum $k_files >&3 2>/dev/null
    k_say sums
)

# k_disks PATH...: for the disk of each, its free and total inodes, and what `df` says.
k_disks() {
    for k_path; do
        until [ -z "$k_path" ] || [ -d "$k_path" ]; do k_path=${k_path%/*}; done
        k_say disk "$(stat -f -c '%d %c' "$k_path/")$k_nl$(df -Pk "$k_path/" | tail -n 1)"
    done 2>/dev/null
}
