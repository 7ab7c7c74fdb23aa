apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quota-advisor
spec:
  replicas: 1  # never more: each would have a database of its own, and take the other's writes for drift
  serviceName: quota-advisor
  podManagementPolicy: Parallel  # so that a pod that never became ready does not block its own update
  selector:
    matchLabels: {app.kubernetes.io/name: quota-advisor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: quota-advisor}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9850"
    spec:
      terminationGracePeriodSeconds: 900  # open windows close in steps
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: advisor
          image: quota-advisor
          args: [run, --log-format, json]
          ports:
            - {name: http, containerPort: 9850}
          startupProbe:  # it listens only once the database has been upgraded
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 2560Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/quota-advisor}
            - {name: policy, mountPath: /etc/quota-advisor, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: policy
          configMap: {name: quota-advisor}
        - name: secrets
          secret: {secretName: quota-advisor, defaultMode: 0440}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]  # a block device: SQLite's locks do not hold on a network file system
        resources:
          requests: {storage: 5Gi}
