apiVersion: v1
kind: Service
metadata:
  name: quota-advisor
  labels: {app.kubernetes.io/name: quota-advisor}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # its metrics matter most while it is not ready
  selector: {app.kubernetes.io/name: quota-advisor}
  ports:
    - {name: http, port: 9850, targetPort: http}
---
# The report asks for no login, so only Prometheus is let in. People use `kubectl port-forward`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: quota-advisor
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: quota-advisor}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: http
