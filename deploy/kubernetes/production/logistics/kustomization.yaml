apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: quota-advisor-logistics
resources: [../../base]
configMapGenerator:
  - name: quota-advisor
    files: [policy.yaml]
    options: {disableNameSuffixHash: true}  # the daemon reloads its policy, and a restart would close windows
