#!/usr/bin/env bash
# conda-forge's Prometheus comes without promtool, so this unpacks it from the system's own
# packages, with no root and nothing installed. Without apt, the tests that need it say so.
set -euo pipefail

command -v apt-get >/dev/null || exit 0
target=$PWD/$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial
private=(-qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")

# Another source on the machine may be out of reach. Only the download has to work.
apt-get "${private[@]}" update 2>/dev/null || true
# Debian 13 moved it to a package of its own.
apt-get "${private[@]}" download promtool 2>/dev/null || apt-get "${private[@]}" download prometheus
dpkg-deb --extract ./*.deb root
install root/usr/bin/promtool "$target"
