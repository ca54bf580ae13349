image: {repository: localhost/sublet, tag: test, pullPolicy: Never}
existingSecret: keys
runtimeClassName: plain
persistence: {size: 1Gi, storageClass: local}
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
settings: {spares: 1, workspace-mb: 1000000}
ingress: {enabled: true, host: sublet.example, tlsSecret: api, portDomain: apps.example, portTLSSecret: apps}
