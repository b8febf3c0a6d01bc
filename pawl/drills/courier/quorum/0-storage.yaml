apiVersion: v1
kind: PersistentVolume
metadata:
  name: ${namespace}-${journal}-0
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  storageClassName: ${namespace}-local
  claimRef:
    namespace: ${namespace}
    name: data-${journal}-0
  hostPath:
    path: /mnt/${namespace}/${volume}/member-0
    type: DirectoryOrCreate
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: ${namespace}-${journal}-1
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  storageClassName: ${namespace}-local
  claimRef:
    namespace: ${namespace}
    name: data-${journal}-1
  hostPath:
    path: /mnt/${namespace}/${volume}/member-1
    type: DirectoryOrCreate
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: ${namespace}-${journal}-2
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  storageClassName: ${namespace}-local
  claimRef:
    namespace: ${namespace}
    name: data-${journal}-2
  hostPath:
    path: /mnt/${namespace}/${volume}/member-2
    type: DirectoryOrCreate
---
# With no provisioner, this is what a member gets when its claim is made anew.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: ${namespace}-${journal}-3
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  storageClassName: ${namespace}-local
  hostPath:
    path: /mnt/${namespace}/${volume}/member-3
    type: DirectoryOrCreate
