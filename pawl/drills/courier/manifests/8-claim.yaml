# Its volume names it, and is made well before. A claim with a volumeName was seen to wait 15 s to be bound.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ${claim}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  resources:
    requests: {storage: 1Gi}
