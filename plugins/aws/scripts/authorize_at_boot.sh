#!/bin/sh -e
# Lets $user log in with the keys that are the arguments. cloud-init runs it once, as root.
#
# EC2 compares user data when a launch is repeated. After a change to these commands, it refuses
# to repeat a launch that an earlier version left unanswered.
# shellcheck disable=SC2154
home=$(getent passwd "$user" | cut -d: -f6)
cd "${home:?no such user}"
umask 077
mkdir -p .ssh
for key; do grep -qsxF "$key" .ssh/authorized_keys || printf '\n%s\n' "$key" >>.ssh/authorized_keys; done
chown -h "$user" .ssh .ssh/authorized_keys
