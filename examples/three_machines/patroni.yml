scope: sakia
name: @NAME@

etcd3:
  # Only this machine's member. Patroni takes 30 s to notice that another one has vanished.
  hosts: @ADDRESS@:2379
  use_proxies: true
  protocol: https
  cacert: &authority /etc/patroni/certs/ca.pem
  cert: &certificate /etc/patroni/certs/@NAME@.pem
  key: &key /etc/patroni/certs/@NAME@.key

restapi:
  listen: @ADDRESS@:8008
  connect_address: @ADDRESS@:8008
  cafile: *authority
  certfile: *certificate
  keyfile: *key
  verify_client: required

bootstrap:
  initdb: [data-checksums, encoding: UTF8, locale: C]
  post_bootstrap: psql -c "CREATE USER sakia" -c "CREATE DATABASE sakia OWNER sakia"
  # Patroni copies this section into etcd once. Change it later with `patronictl edit-config`.
  dcs:
    synchronous_mode: true
    synchronous_mode_strict: true
    synchronous_node_count: 1
    maximum_lag_on_failover: 1000000000000
    ttl: 12
    loop_wait: 2
    retry_timeout: 5
    primary_start_timeout: 10
    failsafe_mode: true
    postgresql:
      use_pg_rewind: true
      parameters:
        max_connections: 200
        wal_sender_timeout: 10s
        wal_receiver_timeout: 10s
        wal_retrieve_retry_interval: 500ms
        wal_keep_size: 1GB

postgresql:
  listen: @ADDRESS@:5432
  connect_address: @ADDRESS@:5432
  bin_dir: /usr/lib/postgresql/15/bin
  data_dir: /var/lib/postgresql/15/sakia
  basebackup: [checkpoint: fast] # A new standby need not wait minutes for a paced checkpoint.
  authentication:
    superuser: &login
      username: postgres
      sslmode: verify-full
      sslrootcert: *authority
      sslcert: *certificate
      sslkey: *key
    replication:
      <<: *login
      username: replicator
  pg_hba:
    - hostssl all all all trust clientcert=verify-ca
    - hostssl replication replicator all trust clientcert=verify-ca
  parameters:
    unix_socket_directories: ""
    ssl: "on"
    ssl_ca_file: *authority
    ssl_cert_file: *certificate
    ssl_key_file: *key
