# yaml-language-server: $schema=policy.schema.json
# Google Cloud Managed Service for Apache Kafka. docs/google.md has the permissions and the limits.
# Replace the project (my-project), the location (europe-west1) and the cluster (payments) with yours.

cluster:
  name: payments
  kind: google-managed             # logs in with Application Default Credentials, over TLS
  bootstrap: bootstrap.payments.europe-west1.managedkafka.my-project.cloud.goog:9092
  google:
    vcpus: 12                      # gives the capacity
    # credentials: key.json        # a key file, in place of Application Default Credentials

history:
  kind: topics                     # Google has no metric per principal, so bytes per topic are attributed
  url: https://monitoring.googleapis.com/v1/projects/my-project/location/global/prometheus
  labels: {cluster_id: payments}
  owners:                          # needed only where the ACLs do not single out one principal
    topics:
      - {match: "orders.*", writer: checkout@my-project.iam.gserviceaccount.com}
    groups:
      - {match: "warehouse-*", reader: etl@my-project.iam.gserviceaccount.com}

timezone: Europe/Berlin
mode: advise                       # move to approve once `usage` shows little that is unattributed

tiers:
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 30 MB/s, egress: 90 MB/s}

tenants:                           # a tenant is a bare e-mail address; the first match wins
  - {match: "checkout@*", priority: critical, min_tier: silver}
  - {match: "etl@*", class: batch, finish_by: "06:00"}
