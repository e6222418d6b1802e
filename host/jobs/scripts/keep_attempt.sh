# shellcheck shell=bash
# Runs a job's command, and holds the attempt's lock for as long as it lives. The command gets a
# process group of its own, so that a `kill 0` in it spares this script. Its status goes over
# blanks, as the disk may be full.
set -m
(cd && exec bash --norc "$OLDPWD/command") >>output 2>&1 9>&- &
set +m
wait $!
printf %s $? 1<>status
