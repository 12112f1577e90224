#!/bin/sh
# Sets up one of the machines of docs/three-machines.md. Run it there as root:
#
#   ./configure.sh NAME ADDRESS CERTS
set -eu
[ $# = 3 ] || {
  echo "usage: $0 NAME ADDRESS CERTS, such as: $0 a 10.0.0.1 certs" >&2
  exit 2
}
name=$1 address=$2 certs=$3

# configure USER FOLDER TEMPLATE FILE. Each service runs as its own user, so each gets the key.
configure() {
  install -d "$2"
  install -d -o "$1" -m 700 "$2/certs"
  install -o "$1" -m 600 "$certs/ca.pem" "$certs/$name.pem" "$certs/$name.key" "$2/certs"
  sed "s/@NAME@/$name/g; s/@ADDRESS@/$address/g" "$(dirname "$0")/$3" >"$4"
  chmod 644 "$4"
}

configure etcd /etc/etcd etcd.env /etc/default/etcd
configure postgres /etc/patroni patroni.yml /etc/patroni/config.yml
configure sakia /etc/sakia node.toml /etc/sakia/node.toml
