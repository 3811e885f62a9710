#!/bin/bash
# sandbox.sh FOLDER DEBIAN_ROOT SHARED_PATH...
# Holds one sandbox open until standard input closes, then removes every trace of it. The lab's
# end closes that pipe however it comes, so even `kill -9` leaves nothing behind.
set -eu

hierarchies() { findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET; }

outside() {
  local folder=$1 hierarchy parent file groups=()
  for hierarchy in $(hierarchies); do
    parent=$hierarchy
    if [[ $hierarchy != /sys/fs/cgroup ]]; then
      # cgroup v1 lets the sandbox stay under its caller's limits.
      parent=$(dirname "$(grep -rlsx --include=cgroup.procs $$ "$hierarchy")")
    fi
    groups+=("$parent/${folder##*/}")
    mkdir "${groups[-1]}"
    for file in cpuset.cpus cpuset.mems; do
      if [[ -s $parent/$file || $hierarchy == */cpuset ]]; then
        cat "$parent/$file" >"${groups[-1]}/$file"
      fi
    done
    # By default all of its processes together would weigh as much as one outside.
    [[ ! -e ${groups[-1]}/cpu.shares ]] || echo 4096 >"${groups[-1]}/cpu.shares"
    echo "$hierarchy ${groups[-1]}" >>"$folder/cgroups"
  done
  (
    for file in "${groups[@]}"; do echo 0 >"$file/cgroup.procs"; done
    exec unshare --mount --pid --cgroup --ipc --uts --fork --kill-child "$0" inside "$@"
  ) || true
  for _ in {1..50}; do
    [[ $(find "${groups[@]}" -depth -type d ! -delete -print 2>/dev/null) ]] || break
    sleep 0.1
  done
  # A disk that discards freed blocks makes each removal wait, so many run at once.
  find "$folder" -xdev -type f -print0 | xargs -0 -r -P32 -n200 rm -f
  rm -rf --one-file-system "$folder"
}

inside() {
  local folder=$1 debian=$2 root=$1/root pid path hierarchy group
  shift 2
  read -r pid _ </proc/self/stat

  mkdir -p "$root"/{usr,proc,sys,dev,run,root,tmp,old,var/lib,var/log}
  cp -a "$debian"/{etc,bin,sbin,lib*} "$root"
  : >"$root/etc/resolv.conf"
  echo "127.0.0.1 localhost" >"$root/etc/hosts"
  ln -s /run "$root/var/run"
  mount --bind "$root" "$root"
  mount --bind -o ro "$debian/usr" "$root/usr"
  for path; do mkdir -p "$root$path" && mount --bind "$path" "$root$path"; done
  mount -t proc proc "$root/proc"
  mount -t sysfs sysfs "$root/sys"
  mount -t tmpfs tmpfs "$root/sys/fs/cgroup"
  while read -r hierarchy group; do
    mkdir -p "$root$hierarchy" && mount --bind "$group" "$root$hierarchy"
  done <"$folder/cgroups"

  # A privileged container gets every device that it finds here, so no disk is among them.
  mount -t tmpfs -o mode=755 tmpfs "$root/dev"
  cp -a /dev/{null,zero,full,random,urandom,tty,kmsg,fd,stdin,stdout,stderr} "$root/dev"
  mkdir -m 1777 "$root"/dev/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  ln -s pts/ptmx "$root/dev/ptmx"

  # The kubelet would set these for the whole machine.
  for path in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops} \
    kernel/keys/root_max{keys,bytes}; do
    cat "/proc/sys/$path" >"$folder/${path##*/}"
    mount --bind "$folder/${path##*/}" "$root/proc/sys/$path"
  done

  cd "$root"
  pivot_root . old
  hash -r
  umount --lazy /old
  mount --make-rshared /
  mkdir /sys/fs/cgroup/init
  [[ ! -e /sys/fs/cgroup/cgroup.procs ]] || echo 0 >/sys/fs/cgroup/init/cgroup.procs
  echo "$pid"
  # As process 1, the shell reaps orphans while it waits.
  cat >/dev/null
  exit
}

if [[ $1 == inside ]]; then inside "${@:2}"; else outside "$@"; fi
