#!/bin/sh
# Isolated, so that neither the checkout nor a job's PYTHONPATH can shadow a module.
exec /opt/greenflag/bin/python -I -m greenflag "$@"
