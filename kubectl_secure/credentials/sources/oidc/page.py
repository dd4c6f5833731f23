"""The page that a browser login ends on. Its address holds the code, so it loads nothing and names no referrer."""

import html
from dataclasses import dataclass

from kubectl_secure.terminal.console import printable

_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_TEMPLATE = """\
<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} - kubectl-secure</title>
<style>
  :root {{ color-scheme: light dark; font: 17px/1.5 system-ui, sans-serif }}
  main {{ max-width: 34rem; margin: 20vh auto 0; padding: 0 1.5rem; border-left: 4px solid {colour} }}
  h1 {{ font-size: 1.6rem }}
  p {{ overflow-wrap: anywhere }}
  small {{ opacity: .7 }}
</style>
<main><small>kubectl-secure</small><h1>{title}</h1><p>{detail}</p><p>{advice}</p></main>
</html>
"""


@dataclass(frozen=True)
class Page:
    status: int
    headers: dict[str, str]
    body: bytes = b""


def success(subject: str) -> Page:
    detail = f"You are logged in as {subject}." if subject else "You are logged in."
    return _page(200, "Logged in", detail, "You can close this tab.")


def failure(message: str) -> Page:
    return _page(400, "Login failed", message[:1].upper() + message[1:], "To try again: kubectl secure auth login")


def stray() -> Page:
    return _page(400, "Not this login", "This is no answer to the login that is waiting.", "Use the newest link.")


def redirect(url: str) -> Page:
    return Page(302, _HEADERS | {"Location": url, "Content-Length": "0"})


def _page(status: int, title: str, detail: str, advice: str) -> Page:
    colour = "#2e9e5b" if status == 200 else "#d1453b"
    body = _TEMPLATE.format(title=title, detail=html.escape(printable(detail)), advice=advice, colour=colour).encode()
    return Page(status, _HEADERS | {"Content-Length": str(len(body))}, body)
