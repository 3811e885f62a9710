#!/bin/sh
# Usage: wheel_from_git.sh URL COMMIT FOLDER. Leaves the wheel of that folder in /wheels.
set -eu

if ! printf %s "$2" | grep -Eqx '[0-9a-f]{40}'; then
    echo "$2 can move, and a cached layer would hide that. Give a whole commit id of $1." >&2
    exit 1
fi

# Git asks a helper only when the server wants a login, and writes the answer nowhere.
# shellcheck disable=SC2016
helper='!echo username=x-access-token; echo "password=$(cat /run/secrets/git_token)"; :'
git init --quiet /src
cd /src
GIT_TERMINAL_PROMPT=0 git -c credential.helper="$helper" fetch --depth 1 "$1" "$2"
git checkout --quiet FETCH_HEAD
python3 -m pip wheel --no-deps --no-build-isolation --wheel-dir /wheels "./$3"
