"""A SOCKS5 proxy, such as Tor's. It also resolves the servers' names."""

import asyncio
from urllib.parse import unquote, urlsplit

from pyteems._errors import InputError


def checked(url: str) -> str:
    """Takes a bare HOST:PORT too."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"socks5://{url}")
        is_usable = parts.scheme in ("socks5", "socks5h") and parts.hostname and parts.port
    except ValueError:
        is_usable = False
    if not is_usable or not url.isprintable() or " " in url:
        raise InputError("write a proxy as socks5://HOST:PORT or socks5://USER:PASSWORD@HOST:PORT")
    return f"socks5://{parts.netloc}"


def without_password(url: str) -> str:
    return f"socks5://{urlsplit(url).netloc.rpartition('@')[2]}"


async def open_connection(
    proxy: str, host: str, port: int
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Direct only if `proxy` is empty. Raises OSError."""
    if not proxy:
        return await asyncio.open_connection(host, port)
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio import Proxy

    url = urlsplit(proxy)
    login = unquote(url.username or ""), unquote(url.password or "")
    through = Proxy(ProxyType.SOCKS5, url.hostname or "", url.port or 0, *login, rdns=True)
    try:
        return await asyncio.open_connection(sock=await through.connect(host, port))
    except (ProxyError, OSError, ValueError) as error:
        raise OSError(f"the proxy {without_password(proxy)} failed: {error}") from None
