"""Do what a person does in a browser. As a program: oidc_person.py CA_FILE NAME URL"""

import html
import re
import sys
from urllib.parse import urljoin, urlsplit

import requests


def log_in(ca_file: str, name: str, url: str, *, come_back: bool = True) -> requests.Response:
    """Follow redirects and submit forms, to the last page, or without `come_back` to the provider's last redirect."""
    provider, form = urlsplit(url).netloc, None
    with requests.Session() as browser:
        browser.trust_env, browser.verify = False, ca_file
        for _ in range(20):
            assert urlsplit(url).hostname in ("127.0.0.1", "localhost"), url
            page = browser.request("POST" if form else "GET", url, data=form, allow_redirects=False, timeout=30)
            if urlsplit(url).netloc != provider:
                return page
            if page.is_redirect:
                url, form = urljoin(url, page.headers["Location"]), None
                if not come_back and urlsplit(url).netloc != provider:
                    return page
            elif tag := re.search("<form[^>]*>", page.text):
                action = re.search('action="(.*?)"', tag[0])
                url = html.unescape(action[1]) if action else url
                form = dict(re.findall(r'name="(\w+)" value="(.*?)"', page.text)) or {"login": name}
            else:
                return page
    raise AssertionError("the login goes round in circles")


if __name__ == "__main__":
    log_in(*sys.argv[1:])
