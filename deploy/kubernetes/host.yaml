apiVersion: apps/v1
kind: Deployment
metadata:
  name: host
spec:
  replicas: 2
  minReadySeconds: 35 # gRPC looks a name up at most every 30 s, and must learn of one host before the next goes.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: host}
  template:
    metadata:
      labels: {app.kubernetes.io/name: host, foureyes/database: "true", foureyes/internet: "true"}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: host}}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: host
          image: foureyes
          command: [foureyes, host]
          envFrom:
            - configMapRef: {name: hosts}
            - secretRef: {name: archive-bucket, optional: true}
          env:
            - name: FOUREYES_DATABASE_URL
              valueFrom: {secretKeyRef: {name: host-database, key: url}}
            - {name: FOUREYES_LISTEN, value: "0.0.0.0:50051"}
            - {name: FOUREYES_METRICS_LISTEN, value: "0.0.0.0:9464"}
            - {name: FOUREYES_TLS_CERT, value: /keys/tls/cert.pem}
            - {name: FOUREYES_TLS_KEY, value: /keys/tls/key.pem}
            - {name: FOUREYES_TLS_CA, value: /keys/ca/ca.pem}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # The kubelet's own gRPC probe has no TLS.
          startupProbe:
            exec:
              command: [python, -m, foureyes_local.deployment, check-host, "127.0.0.1:50051", --liveness]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 24
          readinessProbe:
            exec:
              command: [python, -m, foureyes_local.deployment, check-host, "127.0.0.1:50051"]
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 2
          livenessProbe:
            exec:
              command: [python, -m, foureyes_local.deployment, check-host, "127.0.0.1:50051", --liveness]
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 3
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: ca, mountPath: /keys/ca, readOnly: true}
            - {name: host-tls, mountPath: /keys/tls, readOnly: true}
            - {name: host-database, mountPath: /keys/database, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        - {name: ca, secret: {secretName: ca, defaultMode: 0440}}
        - {name: host-tls, secret: {secretName: host-tls, defaultMode: 0440}}
        - {name: host-database, secret: {secretName: host-database, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: host
spec:
  clusterIP: None # The name gives every ready host, and clients spread over them.
  selector: {app.kubernetes.io/name: host}
  ports:
    - {name: grpc, port: 50051}
    - {name: metrics, port: 9464}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: host
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: host}
