# One notifier, with the volume that holds its cursors. After being away, it catches up.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notifier
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: notifier}
  template:
    metadata:
      labels: {app.kubernetes.io/name: notifier, foureyes/client: "true", foureyes/internet: "true"}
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
        - name: notifier
          image: foureyes
          command: [foureyes, notifier, --ready-file, /tmp/ready]
          envFrom:
            - configMapRef: {name: clients}
          env:
            - {name: FOUREYES_TOKEN_FILE, value: /keys/notifier/token}
            - {name: FOUREYES_NOTIFIER_CONFIG, value: /endpoints/notifier.yaml}
            - {name: FOUREYES_NOTIFIER_DIR, value: /state}
            - name: FOUREYES_CONSOLE_URL
              valueFrom:
                configMapKeyRef: {name: console, key: FOUREYES_CONSOLE_URL}
          readinessProbe:
            exec:
              command: [test, -e, /tmp/ready]
            periodSeconds: 5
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
            - {name: notifier-key, mountPath: /keys/notifier, readOnly: true}
            - {name: endpoints, mountPath: /endpoints, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        - {name: ca, secret: {secretName: ca, defaultMode: 0440}}
        - {name: notifier-key, secret: {secretName: notifier-key, defaultMode: 0440}}
        - {name: endpoints, secret: {secretName: notifier-endpoints, defaultMode: 0440}}
        - {name: state, persistentVolumeClaim: {claimName: notifier-state}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notifier-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-mail
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: notifier}}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 192.0.2.2/32} # Put your mail server's address here.
      ports: [{port: 465}, {port: 587}]
