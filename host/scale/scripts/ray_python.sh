# shellcheck shell=bash
# The Python beside `ray` is the one that has Ray. Its first line of input is the program.
python=$(dirname "$(readlink -f "$(type -P ray)")")/python
[[ -x $python ]] || python=python3
exec "$python" -c 'import json, sys; sys.path.remove(""); exec(json.loads(sys.stdin.readline()))'
