# The pipeline file's text: --set-file pipeline=shop.yaml
pipeline: ""

# By default tailrace:VERSION, as built from the Dockerfile. A target's deploy.image overrides it.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The Secret that has a key for each ${VARIABLE} and each certificate or key file. By default tailrace-NAME.
secret: ""
# Variables that are kept in other Secrets, as in KAFKA_PASSWORD: {secret: shop, key: password}
variables: {}
# Files in other Secrets, by path, as in /certs/ca.crt: {secret: kafka-ca, key: ca.crt}. With false, the image has the file.
# One that the chart cannot see, as in a URL that is a variable, also needs pods: [capture, apply, writer-TARGET].
files:
  /etc/ssl/certs: false
  /etc/ssl/certs/ca-certificates.crt: false

# docs/guides/kubernetes.md has the measurements behind the requests.
capture:
  replicas: 2
  resources:
    requests: {cpu: 200m, memory: 256Mi}
    limits: {memory: 2Gi}
router:
  replicas: 2
  resources:
    requests: {cpu: 150m, memory: 256Mi}
    limits: {memory: 2Gi}
# The defaults for a target that has no deploy settings of its own.
writer:
  replicas: 1
  resources:
    requests: {cpu: 150m, memory: 256Mi}
    limits: {memory: 2Gi}
  # Spark's driver has a heap of 2 GB.
  hudiResources:
    requests: {cpu: "1", memory: 3Gi}
scrub:
  replicas: 1
  # It reads every target, so its image needs every target's writer, and its account their permissions.
  image: ""
  serviceAccountName: ""
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 2Gi}
console:
  host: 0.0.0.0  # "[::]" in a cluster without IPv4
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 512Mi}
apply:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

terminationGracePeriodSeconds: 60
podAnnotations: {}
nodeSelector: {}
tolerations: []
serviceAccountName: ""
# Set all three to null where the cluster assigns them, as OpenShift does.
user: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}

# These two need the Prometheus Operator's CRDs, and console.token in the pipeline file.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  lagSeconds: 600
  retentionLeftSeconds: 21600
  walRetainedGB: 10
