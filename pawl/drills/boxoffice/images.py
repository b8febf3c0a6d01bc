"""The box office's servers, from the machine's apt sources. Their images share one layer."""

from pathlib import Path

from pawl.drills.field.images import ThirdPartyServer

PROGRAMS = Path(__file__).with_name("programs")
SERVERS = ThirdPartyServer(
    "boxoffice",
    ("caddy", "lighttpd", "memcached", "php-cli", "php-fpm"),
    {
        "caddy:2": {"User": "1000", "Entrypoint": ["caddy"], "Env": ["PATH=/usr/bin:/bin", "HOME=/tmp"]},
        "lighttpd:1": {"User": "1000", "Entrypoint": ["lighttpd", "-D"]},
        "memcached:1": {"User": "1000", "Entrypoint": ["memcached"]},
        "tickets:1": {"User": "1000", "Cmd": ["php-fpm", "--nodaemonize"], "StopSignal": "SIGQUIT"},
    },
    {f"app/{name}": str(PROGRAMS / name) for name in ("index.php", "audit.php")},
)
