"""An HTTP proxy on 127.0.0.1 in front of a test's own server, which shows and upsets requests."""

import http.client
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

DROP = "drop"


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    answer_size: int = 0

    @property
    def writes(self):
        return self.method not in ("GET", "HEAD")


@dataclass
class Proxy:
    """`before` may return DROP, or a status to answer with. `after` runs before the answer."""

    url: str = ""
    seen: list = field(default_factory=list)

    def before(self, request):
        return None

    def after(self, request):
        pass


@contextmanager
def proxy_for(server_url):
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            proxy.seen.append(request := Request(self.command, self.path, dict(self.headers), body))
            fault, self.close_connection = proxy.before(request), True
            with suppress(OSError, http.client.HTTPException):
                if fault is None:
                    self.forward(request)
                elif fault != DROP:
                    self.answer(fault, [("Content-Length", "0")], b"")

        def forward(self, request):
            server = http.client.HTTPConnection(urlsplit(server_url).netloc, timeout=60)
            server.request(request.method, request.path, request.body, request.headers)
            answer = server.getresponse()
            request.answer_size = len(content := answer.read())
            server.close()
            proxy.after(request)
            skipped = ("transfer-encoding", "connection")
            headers = [pair for pair in answer.getheaders() if pair[0].lower() not in skipped]
            self.answer(answer.status, headers, content)

        def answer(self, status, headers, content):
            self.send_response_only(status)
            for header in (*headers, ("Connection", "close")):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

        do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
