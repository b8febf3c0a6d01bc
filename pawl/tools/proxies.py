"""Which forward proxy a request goes through, by the rules of kubectl and other Go programs."""

from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from requests.utils import get_environ_proxies, select_proxy
from urllib3.util import make_headers

from pawl.domain.errors import UsageError

SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(url: str) -> str | None:
    """The proxy for a URL, from HTTPS_PROXY, HTTP_PROXY and NO_PROXY. Loopback is always reached directly.

    Through a proxy, a loopback address would mean the proxy's own host.
    """
    if _is_loopback(urlsplit(url).hostname or ""):
        return None
    proxy: str | None = select_proxy(url, get_environ_proxies(url))
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def for_urllib3(proxy: str) -> tuple[str, dict[str, str] | None]:
    """The proxy's URL, and the headers that log in to it: urllib3 takes a password from the URL only for SOCKS."""
    try:
        parts = urlsplit(proxy)
        usable = parts.scheme in SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UsageError("the proxy's URL, in proxy-url or HTTPS_PROXY, has to be http, https or socks5://HOST:PORT")
    if parts.scheme.startswith("socks"):
        # As for kubectl, the proxy resolves the name, which may be known only on its side.
        return parts._replace(scheme="socks5h").geturl(), None
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
    headers = make_headers(proxy_basic_auth=login.encode().decode("latin-1")) if login else None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", headers


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
