# shellcheck shell=sh
# shellcheck disable=SC2154
# git's index, logs and objects never return to their old bytes. HEAD and the working files say what is checked out.
find "$path" -xdev -maxdepth 3 \( ! -path '*/.git/*' -o -path '*/.git/HEAD' \) 2>/dev/null |
  head -n 2000 | while IFS= read -r entry; do
  content=
  if [ -L "$entry" ]; then
    content=$(readlink "$entry")
  elif [ -f "$entry" ]; then
    content=$(cksum <"$entry" 2>/dev/null)
  fi
  printf '%s\t%s %s\n' "$entry" "$(stat -c '%A %u:%g' "$entry")" "$content"
done
