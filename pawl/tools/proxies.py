"""Which forward proxy a request goes through, by the rules of kubectl and other Go programs."""

from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies

from requests.utils import should_bypass_proxies


def proxy_for(url: str) -> str | None:
    """From HTTPS_PROXY, HTTP_PROXY and NO_PROXY. A proxy's loopback is not ours, so that is always reached directly."""
    parts = urlsplit(url)
    if _is_loopback(parts.hostname or "") or should_bypass_proxies(url, no_proxy=None):
        return None
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
