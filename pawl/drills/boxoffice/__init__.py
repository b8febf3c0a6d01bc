"""A box office of Traefik, Caddy, PHP-FPM, memcached and lighttpd, in two namespaces. Nothing is ever tuned on it."""
