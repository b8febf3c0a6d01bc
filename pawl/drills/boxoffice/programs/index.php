<?php
// The box office's API. It handles no error, so the logs hold PHP's own words.
set_error_handler(fn ($level, $message, $file, $line) => throw new ErrorException($message, 0, $level, $file, $line));

function setting(string $name): string
{
    return getenv($name) ?: throw new RuntimeException("$name is not set");
}

function hold_a_seat(): string
{
    $cache = stream_socket_client(setting('HOLDS_ADDRESS'), timeout: 2);
    stream_set_timeout($cache, 2);
    $seat = 'seat-' . random_int(1, 500);
    fwrite($cache, sprintf("set %s 0 %d 1\r\n1\r\n", $seat, setting('HOLD_SECONDS')));
    $answer = trim(fgets($cache));
    return $answer === 'STORED' ? $seat : throw new RuntimeException("memcached answered $answer");
}

function programme(): array
{
    return json_decode(file_get_contents(setting('PROGRAMME_URL')), true, flags: JSON_THROW_ON_ERROR);
}

$answer = match ($_SERVER['REQUEST_URI']) {
    '/api/orders' => ['seat' => hold_a_seat(), 'price' => programme()['shows'][0]['price']],
    '/api/uploads' => ['bytes' => strlen(file_get_contents('php://input'))],
};
header('Content-Type: application/json');
echo json_encode(['ok' => true, ...$answer]);
