# A worker serves nothing, so it has no probes. If it falls silent, another takes its job over.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gmm-worker
spec:
  replicas: 1
  selector:
    matchLabels: { app: gmm-worker }
  template:
    metadata:
      labels: { app: gmm-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: worker
          image: gmm-service:0.2.0
          args: [worker]
          envFrom:
            - configMapRef: { name: gmm }
            - secretRef: { name: gmm }
          resources: # the CPU limit sets the number of compute threads
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} } # on disk: uploads and parsed sources pass through it
