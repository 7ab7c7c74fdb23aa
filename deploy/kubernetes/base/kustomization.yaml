# One advisor. Each Kafka cluster's overlay gives it a namespace and a policy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, statefulset.yaml, network.yaml]
