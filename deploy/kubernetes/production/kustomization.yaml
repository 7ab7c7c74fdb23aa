# The fleet: a folder for each Kafka cluster, and one release for all of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [payments, logistics]
images:
  - {name: quota-advisor, newName: quota-advisor, newTag: 0.1.0}  # newName: where you pushed it
