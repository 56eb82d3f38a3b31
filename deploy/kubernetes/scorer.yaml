apiVersion: apps/v1
kind: Deployment
metadata:
  name: gmm-scorer
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app: gmm-scorer }
  template:
    metadata:
      labels: { app: gmm-scorer }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35 # the pause before SIGTERM, then GMM_DRAIN_TIMEOUT
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: gmm-scorer }
      containers:
        - name: scorer
          image: gmm-service:0.2.0
          envFrom:
            - configMapRef: { name: gmm }
            - secretRef: { name: gmm }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe: # long enough to compile the kernels for another processor
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            preStop: # keep serving until the Service has stopped sending requests
              exec: { command: [sleep, "5"] }
          resources: # the scorer takes its memory budget from this limit
            requests: { cpu: "1", memory: 512Mi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: gmm
spec:
  selector: { app: gmm-scorer }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gmm-scorer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: gmm-scorer }
