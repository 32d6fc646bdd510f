# A program as a member. It finds the job in its task's subject, and does or reviews that job.
set -eu
read -r task
[[ $task =~ \"subject\":\ ?\"Job\ ([^\"]*)\" ]] || exit 0
set -- ${BASH_REMATCH[1]}
if [ "$CREWPOST_MEMBER" = reviewer ]; then
    [ "$(<"work/$1")" != draft ]
else
    . "$NIGHT_PROGRAMS/job.sh"
fi
