apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: api, foureyes/client: "true"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: api
          image: foureyes
          command: [foureyes, api]
          envFrom:
            - configMapRef: {name: clients}
          env:
            - {name: FOUREYES_API_LISTEN, value: "0.0.0.0:8082"}
            - {name: FOUREYES_TLS_CERT, value: /keys/tls/cert.pem}
            - {name: FOUREYES_TLS_KEY, value: /keys/tls/key.pem}
          ports:
            - {name: https, containerPort: 8082}
          readinessProbe:
            httpGet: {path: /healthz, port: 8082, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8082, scheme: HTTPS}
            timeoutSeconds: 5
            initialDelaySeconds: 60
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: ca, mountPath: /keys/ca, readOnly: true}
            - {name: api-tls, mountPath: /keys/tls, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        - {name: ca, secret: {secretName: ca, defaultMode: 0440}}
        - {name: api-tls, secret: {secretName: api-tls, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app.kubernetes.io/name: api}
  ports:
    - {name: https, port: 8082}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: api}
