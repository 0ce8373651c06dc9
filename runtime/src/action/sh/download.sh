# shellcheck shell=sh disable=SC2154
# Downloads $url to $destination. A URL may hold a token, so it goes through a pipe where the tool allows that.

if command -v curl >/dev/null; then
    printf 'url = "%s"\n' "$url" | curl --config - --globoff --fail --silent --show-error --location --retry 3 \
        --connect-timeout 30 --speed-limit 1 --speed-time 120 --output "$destination"
elif wget --version >/dev/null 2>&1; then
    printf '%s\n' "$url" | wget --no-verbose --tries 3 --timeout 120 --input-file - --output-document "$destination"
elif command -v wget >/dev/null; then
    case $url in
        *@* | *\?*)
            echo "BusyBox's wget would show this URL's credentials or query to other users; install curl" >&2
            exit 1
            ;;
    esac
    wget -q -O "$destination" "$url"
else
    echo "the host has neither curl nor wget" >&2
    exit 127
fi
