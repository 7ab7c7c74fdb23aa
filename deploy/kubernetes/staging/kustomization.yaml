apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: quota-advisor-staging
resources: [../base]
configMapGenerator:
  - name: quota-advisor
    files: [policy.yaml]
    options: {disableNameSuffixHash: true}  # the daemon reloads its policy, and a restart would close windows
images:
  - {name: quota-advisor, newName: quota-advisor, newTag: 0.1.0}  # newName: where you pushed it
