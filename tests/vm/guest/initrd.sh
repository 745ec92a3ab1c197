#!/bin/busybox sh
# The first process: find the disk, and hand over to its init.
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
until [ -e /dev/vda ]; do sleep 0.1; done
mount -t ext4 -o nobarrier /dev/vda /root
exec switch_root /root /init
