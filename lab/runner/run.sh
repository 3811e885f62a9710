#!/bin/sh
exec python3 -I -S /home/runner/bin/listener.py
