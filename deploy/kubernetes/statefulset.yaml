apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: promgrid
spec:
  serviceName: promgrid
  # Servers share nothing, so a second one behind this Service would get half of the samples.
  replicas: 1
  template:
    spec:
      automountServiceAccountToken: false
      # They would be variables that start with PROMGRID_, as those for flags do.
      enableServiceLinks: false
      # A clean stop writes the head to disk. Nothing is lost without it, but the next start is slower.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: promgrid
          image: promgrid
          args:
            - --config.file=/etc/promgrid/config/promgrid.yml
          ports:
            - name: http
              containerPort: 9490
          # It is healthy while it replays its log, however long that takes, and ready afterwards.
          livenessProbe:
            httpGet:
              path: /-/healthy
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /-/ready
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "1"
              memory: 4Gi
            # promgrid sizes its limits to this.
            limits:
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/promgrid
            - name: config
              mountPath: /etc/promgrid/config
            - name: tokens
              mountPath: /etc/promgrid/tokens
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: promgrid
        - name: tokens
          secret:
            secretName: promgrid-tokens
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 100Gi
