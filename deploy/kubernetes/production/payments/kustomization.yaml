apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: quota-advisor-payments
resources: [../../base]
configMapGenerator:
  - name: quota-advisor
    files: [policy.yaml]
    options: {disableNameSuffixHash: true}  # the daemon reloads its policy, and a restart would close windows
patches:  # room for 10,000 tenants
  - target: {kind: StatefulSet}
    patch: |-
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: {requests: {cpu: "1", memory: 5Gi}, limits: {memory: 9Gi}}
      - op: replace
        path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage
        value: 20Gi
