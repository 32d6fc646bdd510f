# Each member and check runs this. With SIGNALS set, it stops at the point that its task is named for.
set -e
key=$1

reach() {
    test -n "$SIGNALS" || return 0
    touch "$SIGNALS/$key"
    wait_for "${1:-the-end}"
}

wait_for() {
    while test -n "$SIGNALS" && ! test -e "$SIGNALS/$1"; do sleep 0.05; done
}

case $key in
    checking | landing)
        if test "$2" = check; then
            echo "Made by the check." > "$key.out"
            if test "$key" = landing; then reach armed; else reach; fi
            exit
        fi ;;
    critic) key=reviewing; reach; exit ;;
    queued | review) wait_for go-on ;;
esac

echo "$key" >> "$key"
case $key in
    failed) test -z "$SIGNALS" ;;
    resumed)
        # The first attempt fails, once the team's branch has moved on.
        if test "$(wc -l < resumed)" = 1; then wait_for working; exit 1; fi
        reach ;;
    working)
        echo committed > committed
        git add committed
        git commit --quiet --message="The member's own commit"
        echo two >> shared
        rm obsolete
        echo "Not for git." > notes.log
        reach ;;
esac
