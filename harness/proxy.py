"""A reverse proxy on loopback, which serves a daemon under a path prefix, as an Ingress does."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.processes import http

PREFIX = "/teams/monitor"


@contextmanager
def behind_a_prefix(url):
    """Gives the daemon's outer address. Nothing else is served, and no header is rewritten."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(PREFIX):
                self.send_error(404)
                return
            answer = http.get(url + self.path.removeprefix(PREFIX), headers=dict(self.headers))
            self.send_response(answer.status_code)
            for name in answer.headers.keys() & {"content-type", "location"}:
                self.send_header(name, answer.headers[name])
            self.end_headers()
            self.wfile.write(answer.content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        finally:
            server.shutdown()
