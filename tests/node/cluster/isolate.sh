# shellcheck shell=bash
# Keeps the node to itself. Source it as the first process of new namespaces.

if (($$ != 1)); then
    echo "node: this changes mounts and addresses, so only scripts/node may run it" >&2
    exit 2
fi

# The kubelet must not change the machine's own cgroups or kernel settings. With `bind`, a remount
# changes only this namespace's view of them.
while read -r cgroups; do
    mount -o remount,bind,ro "$cgroups"
done < <(findmnt --raw --noheadings --output TARGET --submounts /sys/fs/cgroup)
for settings in /proc/sys/{kernel,vm,fs}; do
    mount --bind "$settings" "$settings"
    mount -o remount,bind,ro "$settings"
done
for folder in /run /var/lib /var/log /opt /etc/cni; do
    [[ ! -d $folder ]] || mount -t tmpfs tmpfs "$folder"
done
# It insists on writing these, so it gets plain files.
for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
    cat "/proc/sys/$setting" >"/run/${setting//\//-}"
    mount --bind "/run/${setting//\//-}" "/proc/sys/$setting"
done
mount --make-rshared /
hostname node

# The node's only neighbour owns the Pod and Service ranges, and drops all input. So a stale address
# belongs to a test host, and is silent like a dead Pod's. There is no other route.
ip netns add silent
ip link add eth0 type veth peer name eth0 netns silent
ip address add 10.99.0.1/24 dev eth0
ip -n silent address add 10.99.0.2/24 dev eth0
for device in lo eth0; do
    ip link set "$device" up
    ip -n silent link set "$device" up
done
ip netns exec silent nft 'add table inet silent; add chain inet silent input { type filter hook input priority 0; policy drop; }'
for range in 10.244.0.0/16 10.96.0.0/16; do
    ip route add "$range" via 10.99.0.2
    ip -n silent route add local "$range" dev lo
done
echo 1 >/proc/sys/net/ipv4/ip_forward
