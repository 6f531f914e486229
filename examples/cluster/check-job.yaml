# Checks the links between four nodes, with one rank on each. See docs/clusters.md.
---
apiVersion: v1
kind: Service
metadata:
  name: gradwire
spec:
  # Headless, so that rank 0 has the name gradwire-check-0.gradwire.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: gradwire-check
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gradwire-check
spec:
  completionMode: Indexed
  # These two and GW_SIZE are the number of ranks.
  completions: 4
  parallelism: 4
  # A rank cannot join a running job, so a replacement would only wait.
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  template:
    spec:
      subdomain: gradwire
      restartPolicy: Never
      # A RoCE port's addresses belong to an interface of the host.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  job-name: gradwire-check
      containers:
        - name: rank
          image: registry.example/gradwire
          command: [gradwire, bench, check, --min-gbps, "0"]
          env:
            - name: GW_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: GW_SIZE
              value: "4"
            - name: GW_RENDEZVOUS
              value: gradwire-check-0.gradwire:29600
            - name: GW_KEY
              valueFrom:
                secretKeyRef:
                  name: gradwire
                  key: key
            - name: GW_DRIVER
              value: shm,verbs
            # Time for the last node to pull the image.
            - name: GW_CONNECT_TIMEOUT
              value: "900"
          securityContext:
            capabilities:
              # Lifts the limit on locked memory, for a container that runs as root.
              add: [IPC_LOCK]
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
              # The name that your RDMA device plugin advertises.
              rdma/hca: 1
