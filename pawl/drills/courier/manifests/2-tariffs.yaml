# Like a post-install hook, it runs once and is removed. So nothing refills an empty volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: load-tariffs
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: load
          image: ${image}
          command: [python, -m, courier, tariffs]
          envFrom:
            - configMapRef:
                name: ${shared_config}
          env:
            - {name: TARIFFS, value: "north=495,west=540,scotland=720,central=450"}
            - {name: DB_POOL_SIZE, value: "1"}
            - {name: DB_USER, value: default}
            - name: DB_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: ${database}-auth
                  key: password
          resources:
            requests: {cpu: 25m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
