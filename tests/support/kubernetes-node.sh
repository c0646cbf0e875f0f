#!/bin/sh
# A whole cluster. kubernetes.py runs this in new network, mount, UTS and PID namespaces, in the
# directory that holds its configuration.
set -eu

hostname node
ip link set lo up
ip link add cni0 type bridge
ip address add 10.88.0.1/16 dev cni0
ip link set cni0 up
ip route add default dev cni0
# Images are unpacked in memory, which spares syncing and deleting their many files.
mkdir content
for directory in /run /var/log content; do mount -t tmpfs tmpfs $directory; done
# The kubelet and the network plugins write below /var/lib whatever they are told.
mkdir lib-changes lib-work
mount -t overlay overlay -o "lowerdir=/var/lib,upperdir=$PWD/lib-changes,workdir=$PWD/lib-work" /var/lib
mount --make-rshared /
# A kubelet would set these for the whole machine. Shown the values that it wants, it does not.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1; do
  echo "${setting#*=}" >"${setting##*/}"
  mount --bind "${setting##*/}" "/proc/sys/${setting%=*}"
done

start() { "$@" >"$1.log" 2>&1 & }
start docker-registry serve registry.json
start containerd --config=containerd.toml
start etcd --data-dir=/run/etcd
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=10.88.0.1 \
  --service-cluster-ip-range=10.96.0.0/16 --allow-privileged --cert-dir=certificates \
  --client-ca-file=cert.pem --tls-cert-file=cert.pem --tls-private-key-file=key.pem \
  --kubelet-client-certificate=cert.pem --kubelet-client-key=key.pem \
  --kubelet-preferred-address-types=InternalIP --service-account-issuer=test \
  --service-account-key-file=cert.pem --service-account-signing-key-file=key.pem
until kubectl get --raw=/readyz >/dev/null 2>&1; do sleep 0.5; done
start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 \
  --service-account-private-key-file=key.pem --root-ca-file=cert.pem
start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
start coredns -conf Corefile
start kubelet --kubeconfig=kubeconfig --config=kubelet.json --node-ip=10.88.0.1 \
  --root-dir="$PWD/kubelet" --cert-dir=certificates
wait
