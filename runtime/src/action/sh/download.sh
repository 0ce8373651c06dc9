# shellcheck shell=sh disable=SC2154
# Downloads $url to $destination. A URL may hold a token, so it goes through a pipe where the tool allows that.

# curl and BusyBox take the page of a redirect that leads nowhere for the file.
require_no_redirect() {
    case $url:$1 in [Hh]*:3??) echo "the server answered $1, and named no other address" >&2; exit 1 ;; esac
}

if command -v curl >/dev/null; then
    status=$(printf 'url = "%s"\n' "$url" | curl --config - --globoff --fail --silent --show-error --location --retry 3 \
        --connect-timeout 30 --speed-limit 1 --speed-time 120 --output "$destination" --write-out '%{http_code}') || exit
    require_no_redirect "$status"
elif wget --version >/dev/null 2>&1; then
    printf '%s\n' "$url" | wget --no-verbose --tries 3 --timeout 120 --input-file - --output-document "$destination"
elif command -v wget >/dev/null; then
    case $url in
        *@* | *\?*)
            echo "BusyBox's wget would show this URL's credentials or query to other users; install curl" >&2
            exit 1
            ;;
    esac
    headers=$(wget -q -S -O "$destination" "$url" 2>&1) || { printf '%s\n' "$headers" | tail -n 1 >&2; exit 1; }
    require_no_redirect "$(printf '%s\n' "$headers" | sed -n 's|^ *HTTP/[0-9.]* \([0-9]*\).*|\1|p' | tail -n 1)"
else
    echo "the host has neither curl nor wget" >&2
    exit 127
fi
