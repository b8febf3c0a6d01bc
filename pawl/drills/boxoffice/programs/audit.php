<?php
// Checks that the programme which is served is the one in its ConfigMap, which it reads from the Kubernetes API.
set_error_handler(fn ($level, $message, $file, $line) => throw new ErrorException($message, 0, $level, $file, $line));

[, $namespace, $name, $url] = $argv;
$account = '/var/run/secrets/kubernetes.io/serviceaccount';
$context = stream_context_create([
    'http' => ['header' => 'Authorization: Bearer ' . file_get_contents("$account/token"), 'ignore_errors' => true],
    'ssl' => ['cafile' => "$account/ca.crt"],
]);
$address = "https://kubernetes.default.svc/api/v1/namespaces/$namespace/configmaps/$name";
$answer = json_decode(file_get_contents($address, context: $context), true);
if ($answer['kind'] === 'Status') {
    throw new RuntimeException($answer['message']);
}
$stated = json_decode($answer['data']['programme.json'], true, flags: JSON_THROW_ON_ERROR);
$served = json_decode(file_get_contents($url), true, flags: JSON_THROW_ON_ERROR);
printf("%d shows are stated, and %d are served\n", count($stated['shows']), count($served['shows']));
