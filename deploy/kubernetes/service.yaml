apiVersion: v1
kind: Service
metadata:
  name: promgrid
spec:
  ports:
    - name: http
      port: 9490
      targetPort: http
