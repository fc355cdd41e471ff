#!/bin/busybox sh
# A guest's first process: mount its root, or a throwaway copy of the host's, then start the agent in it.
set -e
NINE_P=trans=virtio,version=9p2000.L,msize=512000
. /settings # sets NAME, MODULES, AGENT, OWN_ROOT and SYSTEMD

# expose HOST_PATH: keep a folder of the host visible, although the root lacks it or a tmpfs covers its parent.
expose() {
    mkdir -p "/new$1"
    mount -o bind "/merged$1" "/new$1"
}

# share TAG HOST_PATH: uncached, so that each side sees the other's writes at once.
share() {
    mkdir -p "/new$2"
    mount -t 9p -o "$NINE_P,cache=none" "$1" "/new$2"
}

/bin/busybox mkdir -p /proc /dev /host /scratch /merged /new
/bin/busybox mount -t proc proc /proc
for module in /modules/*.ko; do
    insmod "$module" 2>/dev/null || echo "cannot load $module" # such as one for another CPU
done

mount -t 9p -o "ro,$NINE_P,cache=loose" host /host
if [ "$OWN_ROOT" ]; then
    mount -t devtmpfs dev /dev
    mount -t ext4 "$(ls /dev/vd? | tail -n 1)" /new
    mount -o bind /host /merged
else
    mount -t tmpfs scratch /scratch
    mkdir /scratch/upper /scratch/work
    mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work root /merged
    mount -o bind /merged /new
fi

for folder in tmp var/tmp run; do
    mount -t tmpfs -o mode=1777 tmpfs "/new/$folder"
done
chmod 755 /new/run
mkdir /new/run/home
. /mounts # calls expose and share

modules=usr/lib/modules
[ -L /new/lib ] || modules=lib/modules
mkdir -p /new/$modules
mount -o bind "/host$MODULES" /new/$modules
hostname "$NAME"
ip link set lo up

if [ "$SYSTEMD" ]; then
    echo "$NAME" >/new/etc/hostname
    units=/new/run/systemd/system
    mkdir -p $units/multi-user.target.wants
    printf '[Service]\nExecStart=/usr/bin/python3 -I -S "%s"\n' "$AGENT" >$units/agent.service
    ln -s ../agent.service $units/multi-user.target.wants/
    exec switch_root /new /sbin/init
fi

mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t tracefs tracefs /new/sys/kernel/tracing
mount -t debugfs debugfs /new/sys/kernel/debug
mount -t securityfs securityfs /new/sys/kernel/security
mount -t bpf bpf /new/sys/fs/bpf
echo "+cpu +cpuset" >/new/sys/fs/cgroup/cgroup.subtree_control

mount -t devtmpfs dev /new/dev
mkdir -p /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
mount -t tmpfs tmpfs /new/dev/shm
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr

# A shell stays as pid 1 to reap orphans. When it exits, the panic ends QEMU.
exec switch_root /new /bin/sh -c '/usr/bin/python3 -I -S "$0"; exit' "$AGENT"
