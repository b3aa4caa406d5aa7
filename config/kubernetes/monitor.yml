# Build and push the image, put its name below, and then:
#   kubectl create configmap prevalence-monitor-models --from-file=default.model
#   kubectl apply -f THIS_FOLDER
# A ConfigMap holds 1 MiB, so each team has its own, with its streams.yml and its models:
#   kubectl create configmap prevalence-monitor-team-a --from-file=FOLDER_OF_TEAM_A
# For a further team, add a volume and its mount. A model over 1 MiB needs another kind of volume.
apiVersion: v1
kind: ConfigMap
metadata:
  name: prevalence-monitor-config
data:
  monitor.yml: |
    listen: 0.0.0.0:9931
    state_dir: /var/lib/prevalence-monitor
    # The Service's and the pod's names, in any namespace. Add that of an Ingress here.
    allowed_hosts:
      - prevalence-monitor
      - prevalence-monitor.*
      - prevalence-monitor-0
      - prevalence-monitor-0.*
      - "*.cluster.local"

    include: /teams/*/streams.yml
    defaults:
      window: {size: 10000, step: 1000}

    streams:
      default:
        model: /models/default.model
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: prevalence-monitor
spec:
  serviceName: prevalence-monitor
  replicas: 1 # the Service would split the records among more; see the docs on replicas
  selector:
    matchLabels: {app.kubernetes.io/name: prevalence-monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: prevalence-monitor}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: registry.example.com/prevalence-monitor:0.3.0
          args: [run, /etc/prevalence-monitor/monitor.yml]
          ports:
            - {name: http, containerPort: 9931}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 300Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/prevalence-monitor, readOnly: true}
            - {name: models, mountPath: /models, readOnly: true}
            - {name: team-a, mountPath: /teams/a, readOnly: true}
            - {name: team-b, mountPath: /teams/b, readOnly: true}
            - {name: team-c, mountPath: /teams/c, readOnly: true}
            - {name: state, mountPath: /var/lib/prevalence-monitor}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: prevalence-monitor-config}}
        - {name: models, configMap: {name: prevalence-monitor-models}}
        - {name: team-a, configMap: {name: prevalence-monitor-team-a, optional: true}}
        - {name: team-b, configMap: {name: prevalence-monitor-team-b, optional: true}}
        - {name: team-c, configMap: {name: prevalence-monitor-team-c, optional: true}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: prevalence-monitor # it becomes the job, which PrevalenceMonitorDown looks for
  labels: {app.kubernetes.io/name: prevalence-monitor}
spec:
  selector: {app.kubernetes.io/name: prevalence-monitor}
  ports:
    - {name: http, port: 9931, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: prevalence-monitor
  labels: {release: kube-prometheus-stack} # the name of that chart's Helm release, as in rules.yml
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: prevalence-monitor}
  endpoints:
    - port: http
      interval: 15s
      # The operator's target labels would displace segment fields of the same names. Only
      # `namespace` says anything here, so a field of that name becomes `segment_namespace`.
      relabelings:
        - {action: labeldrop, regex: service|pod|container|endpoint}
      metricRelabelings:
        - {action: labelmap, regex: exported_(namespace), replacement: segment_$1}
        - {action: labeldrop, regex: exported_namespace}
