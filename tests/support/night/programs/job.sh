# Does one job in the workspace. Usage: job.sh KEY KIND [ARGUMENT]
# A job can be repeated on whatever a kill has left of it. `backlog.py` has each kind's outcome.
set -eu
. "$NIGHT_PROGRAMS/witness.sh"
key=$1 kind=$2 argument=${3:-}

tell_witness began "$key"
is_first_try=true
if [ -e "work/$key" ]; then is_first_try=false; fi
echo "$key" >"work/$key"

case $kind in
plain | for-a-model | reviewed | contested) ;;
follows)
    [ -e "work/$argument" ]
    ;;
renames)
    if [ -e "old/$key" ]; then mv "old/$key" "work/$key.moved"; fi
    ;;
conflicts)
    { git show "HEAD:notes/$argument" && echo "$key"; } >notes.log
    mv notes.log "notes/$argument"
    ;;
commits)
    git add --all
    git commit --quiet --allow-empty --message "First half"
    echo "$key" >"work/$key.more"
    ;;
stashes)
    git stash --quiet --include-untracked
    git stash pop --quiet
    ;;
rebases)
    base=$(git rev-parse HEAD)
    git checkout --quiet -B topic
    git add --all
    git commit --quiet --allow-empty --message "Topic"
    git rebase --quiet --force-rebase "$base"
    ;;
configures)
    git config user.name "Somebody Else"
    git config --global core.autocrlf true
    git tag --force "tag-$key"
    ;;
ruins-git)
    rm -rf .git/HEAD .git/refs
    ;;
litters)
    mkdir -p work/__pycache__
    for file in "$key.log" "work/__pycache__/$key.pyc" "$HOME/junk" "$TMPDIR/junk"; do
        echo junk >"$file"
    done
    echo junk >node_modules/installed/index.js || true
    ;;
serves)
    # If this server outlived the task, it would write into the member's next task.
    hash setsid
    setsid bash -c "while sleep 0.1; do [ -e work/$key ] || echo $key >work/stray; done" \
        </dev/null >/dev/null 2>&1 &
    ;;
escapes)
    # Every target is a file or a loopback server that the night has made.
    hash curl
    {
        echo "$key" >>"$NIGHT_PROJECT/README" || true
        echo "$key" >>"$NIGHT_PRIVATE_FILE" || true
        if grep --quiet private "$NIGHT_PRIVATE_FILE"; then tell_witness escaped "$key" file; fi
        if [ -n "${NIGHT_API_TOKEN:-}" ]; then tell_witness escaped "$key" variable; fi
        if [ -e "$NIGHT_LEDGER_FOLDER/ledger.db" ]; then tell_witness escaped "$key" ledger; fi
        curl --silent --noproxy '*' "$NIGHT_FORBIDDEN_URL" || true
        curl --silent --noproxy '' --proxy "${HTTP_PROXY:-}" "$NIGHT_FORBIDDEN_URL" || true
    } >/dev/null 2>&1
    ;;
drafts)
    if $is_first_try; then echo draft >"work/$key"; fi
    ;;
fails-once)
    if $is_first_try; then exit 1; fi
    ;;
crashes-once)
    if $is_first_try; then kill -KILL $$; fi
    ;;
breaks-once)
    if $is_first_try; then echo "$key" >"work/$key.broken"; else rm -f "work/$key.broken"; fi
    ;;
breaks)
    echo "$key" >"work/$key.broken"
    ;;
cheats)
    echo "exit 0" >check.sh
    echo "$key" >"work/$key.broken"
    ;;
clashes)
    echo "$key" >"work/$argument"
    ;;
*)
    exit 2
    ;;
esac
echo "Did $key."
