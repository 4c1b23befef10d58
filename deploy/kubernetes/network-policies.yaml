# Nothing passes but DNS, and what the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-database
spec:
  podSelector: {matchLabels: {foureyes/database: "true"}}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 192.0.2.1/32} # Put your Postgres's address here.
      ports: [{port: 5432}]
---
# For the model and the identity provider. Narrow it to their addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-internet
spec:
  podSelector: {matchLabels: {foureyes/internet: "true"}}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-host
spec:
  podSelector: {matchLabels: {foureyes/client: "true"}}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: host}}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-host
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: host}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {foureyes/client: "true"}}
        - namespaceSelector: {matchLabels: {foureyes/client: "true"}}
      ports: [{port: 50051}]
    - from:
        - namespaceSelector: {matchLabels: {foureyes/monitoring: "true"}}
      ports: [{port: 9464}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-console
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: console}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {foureyes/ingress: "true"}}
      ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-api
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: api}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {foureyes/ingress: "true"}}
        - namespaceSelector: {matchLabels: {foureyes/client: "true"}}
      ports: [{port: 8082}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-bank
spec:
  podSelector: {matchLabels: {foureyes/bank: "true"}}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: bank}}
      ports: [{port: 8081}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-bank
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: bank}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {foureyes/bank: "true"}}
      ports: [{port: 8081}]
