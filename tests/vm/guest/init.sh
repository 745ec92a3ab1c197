#!/bin/busybox sh
# What a node needs below the kubelet. There is no default route, DNS or time service.
set -e
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/busybox
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs run /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
echo +cpu +cpuset +memory +pids +io +hugetlb >/sys/fs/cgroup/cgroup.subtree_control

hostname localhost
echo /busybox/modprobe >/proc/sys/kernel/modprobe
depmod
for module in virtio_net overlay bridge veth; do modprobe $module; done
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0

containerd >/var/log/containerd.log 2>&1 &
# A shell for each connection. Only a port on the host's private loopback leads here.
nc -ll -p 23 -e /bin/sh &
# A shell that waits also reaps the orphans, which every container leaves.
wait
