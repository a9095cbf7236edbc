# One of three etcd members that hold askbus's entities. Give each its own name and addresses.
name: etcd-1
data-dir: /var/lib/etcd/askbus
initial-cluster: etcd-1=https://etcd-1:2380,etcd-2=https://etcd-2:2380,etcd-3=https://etcd-3:2380
initial-advertise-peer-urls: https://etcd-1:2380
advertise-client-urls: https://etcd-1:2379
listen-peer-urls: https://0.0.0.0:2380
listen-client-urls: https://0.0.0.0:2379

# askbus speaks to the JSON gateway, which a configuration file must ask for.
enable-grpc-gateway: true

# Each commit is a revision, and askbus reads no old ones.
auto-compaction-mode: periodic
auto-compaction-retention: 1m
quota-backend-bytes: 8589934592

client-transport-security:
  cert-file: /etc/etcd/member.crt
  key-file: /etc/etcd/member.key
  trusted-ca-file: /etc/etcd/ca.crt
  client-cert-auth: true
peer-transport-security:
  cert-file: /etc/etcd/member.crt
  key-file: /etc/etcd/member.key
  trusted-ca-file: /etc/etcd/ca.crt
  client-cert-auth: true
