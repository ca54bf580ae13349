# docs/kubernetes.md explains these. The image and existingSecret have no default.

# Build it from the Dockerfile, and push it to a registry of yours.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret with SUBLET_DATABASE_URL and SUBLET_MASTER_KEY, and while the key changes SUBLET_OLD_MASTER_KEY.
existingSecret: ""

replicas: 2

# How long a pod that is told to stop waits for its sandboxes and jobs, which end with it.
drainSeconds: 3600

# Other flags of "sublet serve", without their dashes, such as {node-capacity: 200, lost-after: 30s}.
settings: {}

# URLs by which callers reach the API, besides those of the ingress and the Service.
publicURLs: []

# Each pod's state folder. Kubernetes lets none of this change after the installation.
persistence:
  size: 100Gi
  # It must give a local file system such as ext4 or XFS, not NFS. Empty is the cluster's default.
  storageClass: ""

# For the server and all its sandboxes together.
resources:
  requests:
    cpu: "1"
    memory: 4Gi

service:
  type: ClusterIP
  port: 7700
  annotations: {}
clusterDomain: cluster.local

ingress:
  enabled: false
  className: ""
  annotations: {}
  # The API's name, such as sublet.example.com, and the Secret with its certificate.
  host: ""
  tlsSecret: ""
  # The domain of links to ports, such as example-apps.com, and the Secret with a certificate for *.example-apps.com.
  portDomain: ""
  portTLSSecret: ""
  # What callers use. Only http works without a certificate, here or in front of the ingress.
  scheme: https

# /metrics with no token, on the pods' port "metrics". It shows the ids of projects.
metrics:
  enabled: true

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# A runtime that gives each pod a kernel of its own makes the pod a boundary.
runtimeClassName: ""
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Without one, pods prefer machines that have no other.
affinity: {}
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}

# As in a pod's spec; for the certificate of the database's authority, for example.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
