# What an operator has before installing the chart: a database, the keys, volumes and a runtime.
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData:
  SUBLET_DATABASE_URL: postgres://sublet:a-dummy-password@10.202.0.10/postgres?sslmode=disable
  SUBLET_MASTER_KEY: a2tra2tra2tra2tra2tra2tra2tra2tra2tra2tra2s=
---
apiVersion: v1
kind: Service
metadata: {name: database}
spec:
  clusterIP: 10.202.0.10 # the cluster has no DNS
  selector: {app: database}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: database}
spec:
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      nodeName: machine-1
      securityContext: {runAsUser: 65534, runAsGroup: 65534}
      # As in a crash, it says no goodbye.
      terminationGracePeriodSeconds: 1
      containers:
        - name: postgres
          image: localhost/sublet:test
          imagePullPolicy: Never
          env: [{name: PGDATA, value: /volume/data}]
          command:
            - bash
            - -ec
            - |
              cd /usr/lib/postgresql/*/bin
              if [ ! -d "$PGDATA" ]; then
                ./initdb --username sublet --pwfile <(echo a-dummy-password) --encoding UTF8 --no-sync
                echo 'host all all all scram-sha-256' >"$PGDATA/pg_hba.conf"
              fi
              exec ./postgres -h '*' -k ''
          readinessProbe:
            tcpSocket: {port: 5432}
            periodSeconds: 1
          volumeMounts: [{name: volume, mountPath: /volume}]
      volumes: [{name: volume, hostPath: {path: /mnt/database}}]
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: plain}
handler: runc
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-0}
spec:
  claimRef: {namespace: default, name: state-sublet-0}
  local: {path: /mnt/0}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [machine-1]}]}]}}
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-1}
spec:
  claimRef: {namespace: default, name: state-sublet-1}
  local: {path: /mnt/1}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [machine-2]}]}]}}
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-2}
spec:
  claimRef: {namespace: default, name: state-sublet-2}
  local: {path: /mnt/2}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [machine-1]}]}]}}
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
