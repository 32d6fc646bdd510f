# The project's check. It tells the witness which files it has judged, and may be told to flake.
set -eu
. "$NIGHT_PROGRAMS/witness.sh"
shopt -s nullglob

verdict=good
for file in work/*.broken; do
    echo "$file is broken."
    verdict=bad
done
for file in work/*.left; do
    if [ -e "${file%.left}.right" ]; then
        echo "$file clashes with another task's file."
        verdict=bad
    fi
done

# Ignored files count too, since no commit would hold them.
export GIT_INDEX_FILE=$PWD/.git/judged-$$-$RANDOM
git add --force -- . ':!node_modules'
tell_witness checked "$(git write-tree)" $verdict
rm "$GIT_INDEX_FILE"

echo "This file must not reach the next check." >check.log
[ "$answer" = pass ]
