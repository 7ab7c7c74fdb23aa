# One for each Kafka cluster, so that no advisor can mount another's credentials.
apiVersion: v1
kind: Namespace
metadata:
  name: quota-advisor
  labels:
    pod-security.kubernetes.io/enforce: restricted
