#!/bin/sh
# The Docker runtime behind `--gpus`: runc, after the pod's GPUs are added to what it will read.
case " $* " in
*" --bundle "* | *" --process "*) python3 -I -m greenflag.runtime.pod.sidecar.runtime "$@" || exit ;;
esac
exec runc "$@"
