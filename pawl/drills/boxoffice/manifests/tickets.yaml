apiVersion: v1
kind: ConfigMap
metadata: {name: tickets-php}
data:
  php-fpm.conf: |
    [global]
    error_log = /proc/self/fd/2
    ; There is one pool.
    [tickets]
    listen = 0.0.0.0:${tickets_port}
    pm = static
    pm.max_children = 3
    clear_env = no
    catch_workers_output = yes
    request_terminate_timeout = 10s
  php.ini: |
    memory_limit = 32M
    post_max_size = 8M
    default_socket_timeout = 3
    allow_url_fopen = on
    display_errors = off
    log_errors = on
    error_log = /proc/self/fd/2
    enable_post_data_reading = off
---
apiVersion: v1
kind: ConfigMap
metadata: {name: tickets-settings}
data:
  HOLDS_ADDRESS: tcp://holds:11211
  hold-seconds: "120"
---
apiVersion: v1
kind: Service
metadata: {name: tickets}
spec:
  selector: {component: tickets}
  ports: [{name: fastcgi, port: 9000, targetPort: ${tickets_port}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tickets}
spec:
  replicas: 1
  selector:
    matchLabels: {component: tickets}
  template:
    metadata:
      labels: {component: tickets}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: php-fpm
          image: localhost/field/tickets:1
          command: [php-fpm, --nodaemonize, --force-stderr, --fpm-config, /etc/tickets/php-fpm.conf, -c, /etc/tickets/php.ini]
          env:
            - name: HOLDS_ADDRESS
              valueFrom:
                configMapKeyRef: {name: tickets-settings, key: HOLDS_ADDRESS}
            - name: HOLD_SECONDS
              valueFrom:
                configMapKeyRef: {name: tickets-settings, key: hold-seconds}
            - {name: PROGRAMME_URL, value: "http://programme.${namespace}-content.svc/programme.json"}
          readinessProbe:
            tcpSocket: {port: ${tickets_port}}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
          volumeMounts:
            - {name: php, mountPath: /etc/tickets}
      volumes:
        - name: php
          configMap: {name: tickets-php}
