"""A reverse proxy that serves a service under a path prefix, and nothing outside it."""

from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


@contextmanager
def prefixing_proxy(server, prefix):
    """Yields the service's address, with a slash at its end."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            if not self.path.startswith(prefix):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            with (
                closing(HTTPConnection("127.0.0.1", server.port)) as service,
                suppress(ConnectionError),
            ):
                service.request(
                    self.command, self.path.removeprefix(prefix), body, dict(self.headers)
                )
                answer = service.getresponse()
                content = answer.read()
                self.send_response_only(answer.status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)
            return None

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{prefix}/"
        finally:
            proxy.shutdown()
