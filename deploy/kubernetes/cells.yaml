# Hull routes each customer to one cell: a copy of the app with its own CPU and memory.
# Needs Kubernetes 1.30 and the Secret hull-admin; see docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: router
data:
  hull.yaml: |
    listen: ":8080"
    admin: ":9901" # probes come from outside the pod
    tenant_header: X-Tenant # set by the authenticating gateway
    # drain.delay lets the Service remove the endpoint before the listener closes.
    drain: {delay: 5s, timeout: 20s}
    clients: {connections: 2000, buffer_disk_bytes: 768MiB} # sized for the memory limit and the volume at /tmp
    shed: {memory: 90%}
    compartments:
      # A customer with a dedicated cell, bulkhead and circuit breaker.
      acme:
        upstreams: ["http://cell-acme"]
      # Other customers are hashed to one of two cells.
      pooled:
        upstreams: ["http://cell-a", "http://cell-b"]
        shard: {cells: 2}
    routes:
      - {host: acme.example.com, to: acme}
      - {path: /, to: pooled}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: router
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: router}
  template:
    metadata:
      labels: {app.kubernetes.io/name: router}
    spec:
      # drain.delay + drain.timeout + a margin of 5 s.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hull
          image: hull:local
          args: [run, -c, /etc/hull/hull.yaml]
          env:
            - name: HULL_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: hull-admin, key: token}
            - {name: GOMEMLIMIT, value: 220MiB}
            - {name: STATE_DIRECTORY, value: /var/lib/hull}
          ports:
            - {name: http, containerPort: 8080}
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
      volumes:
        - name: config
          configMap: {name: router}
        - name: history
          emptyDir: {sizeLimit: 512Mi} # well above history.max_bytes, since exceeding it evicts the pod
        - name: buffers
          emptyDir: {sizeLimit: 1Gi} # above clients.buffer_disk_bytes, for the same reason
---
apiVersion: v1
kind: Service
metadata:
  name: router
spec:
  selector: {app.kubernetes.io/name: router}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cell-a
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: cell-a}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cell-a}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: app:local # replace with your image
          env:
            - {name: CELL, value: cell-a}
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
---
apiVersion: v1
kind: Service
metadata:
  name: cell-a
spec:
  selector: {app.kubernetes.io/name: cell-a}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cell-b
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: cell-b}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cell-b}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: app:local # replace with your image
          env:
            - {name: CELL, value: cell-b}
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
---
apiVersion: v1
kind: Service
metadata:
  name: cell-b
spec:
  selector: {app.kubernetes.io/name: cell-b}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cell-acme
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: cell-acme}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cell-acme}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: app:local # replace with your image
          env:
            - {name: CELL, value: cell-acme}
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
---
apiVersion: v1
kind: Service
metadata:
  name: cell-acme
spec:
  selector: {app.kubernetes.io/name: cell-acme}
  ports:
    - {name: http, port: 80, targetPort: http}
