# An app that calls its dependencies through a Hull sidecar.
# Needs Kubernetes 1.30 and the Secret hull-admin; see docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: checkout-hull
data:
  hull.yaml: |
    listen: 127.0.0.1:8080 # only this pod may call
    admin: ":9901" # probes come from outside the pod
    # No drain.delay: the app has exited before Hull receives SIGTERM.
    drain: {timeout: 10s}
    clients: {buffer_disk_bytes: 768MiB} # sized for the volume at /tmp
    shed: {memory: 90%}
    compartments:
      payments:
        upstreams: ["http://payments"]
        timeout: 800ms
        bulkhead: {limit: 20, queue: 50, max_wait: 200ms}
      search:
        upstreams: ["http://search"]
    routes:
      - {path: /payments, to: payments, strip_prefix: true, priority: critical}
      - {path: /search, to: search, strip_prefix: true}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: checkout}
  template:
    metadata:
      labels: {app.kubernetes.io/name: checkout}
    spec:
      # 5 s of preStop, 25 s for the app to finish, 10 s of drain.timeout, and a margin of 5 s.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: hull
          image: hull:local
          # A native sidecar: it starts before the app and stops after it.
          restartPolicy: Always
          args: [run, -c, /etc/hull/hull.yaml]
          env:
            - name: HULL_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: hull-admin, key: token}
            - {name: GOMEMLIMIT, value: 220MiB}
            - {name: STATE_DIRECTORY, value: /var/lib/hull}
          ports:
            - {name: admin, containerPort: 9901}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "1", memory: 256Mi}
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          volumeMounts:
            # Mount the directory: a subPath mount is never updated.
            - {name: config, mountPath: /etc/hull, readOnly: true}
            - {name: history, mountPath: /var/lib/hull}
            - {name: buffers, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: app
          image: app:local # replace with your image
          env:
            - {name: PAYMENTS_URL, value: "http://127.0.0.1:8080/payments"}
            - {name: SEARCH_URL, value: "http://127.0.0.1:8080/search"}
          ports:
            - {name: http, containerPort: 3000}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "1", memory: 512Mi}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            tcpSocket: {port: http}
          lifecycle:
            # Keeps serving until the Service has removed the endpoint.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          configMap: {name: checkout-hull}
        - name: history
          emptyDir: {sizeLimit: 512Mi} # well above history.max_bytes, since exceeding it evicts the pod
        - name: buffers
          emptyDir: {sizeLimit: 1Gi} # above clients.buffer_disk_bytes, for the same reason
---
apiVersion: v1
kind: Service
metadata:
  name: checkout
spec:
  selector: {app.kubernetes.io/name: checkout}
  ports:
    - {name: http, port: 80, targetPort: http}
