# Lines of the sort that healthy servers write all day.
trap exit TERM
while :; do
  printf -v now '%(%Y-%m-%dT%H:%M:%SZ)T'
  echo "10.0.0.7 - - [$now] \"GET /errors/list HTTP/1.1\" 200 512"
  echo "10.0.0.9 - - [$now] \"GET /favicon.ico HTTP/1.1\" 404 153"
  echo "time=$now level=info msg=\"sync finished\" errors=0 failed=0 timeout=30s"
  echo "{\"level\":30,\"time\":\"$now\",\"msg\":\"request completed\",\"err\":null,\"statusCode\":200}"
  echo "$now WARN the option 'fail_fast' is deprecated, and will be removed"
  echo "$now [$RANDOM] FATAL:  role \"root\" does not exist"
  sleep 0.5
done
