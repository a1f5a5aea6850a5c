#!/bin/sh
# What some user data does on every node. It changes the host, so use it only on a throwaway one.
exec dnf -y upgrade
