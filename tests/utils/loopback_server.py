"""An HTTP file server on the loopback interface, with failure_mode injection."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ERROR_PAGE = b"<html>Down for maintenance</html>"


class Server(ThreadingHTTPServer):
    """Serves `files`, a dictionary from URL path to content, and supports Range requests."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.files = {}
        # The failure of each of the next responses: None, an HTTP status, "cut" (the connection closes after
        # half of the body), "ignore range", "redirect", "page" (ERROR_PAGE) or "unsized page" (without Content-Length).
        self.failure_modes = []
        self.retry_after = None  # the Retry-After header of each error response
        self.user_agents = []
        self.ranges = []  # the Range header of each request so far

    def get_url(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        failure_mode = self.server.failure_modes.pop(0) if self.server.failure_modes else None
        range_header = self.headers["Range"]
        self.server.ranges.append(range_header)
        self.server.user_agents.append(self.headers["User-Agent"])
        body = self.server.files.get(self.path[1:])
        offset = 0
        if range_header and failure_mode != "ignore range":
            offset = int(range_header.removeprefix("bytes=").rstrip("-"))
        if isinstance(failure_mode, int) or body is None:
            self.send_response(failure_mode or 404)
            if self.server.retry_after:
                self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()
        elif failure_mode in ("page", "unsized page"):
            self.send_response(200)
            if failure_mode == "page":
                self.send_header("Content-Length", str(len(ERROR_PAGE)))
            self.end_headers()
            self.wfile.write(ERROR_PAGE)
        elif failure_mode == "redirect":
            self.send_response(302)
            self.send_header("Location", self.path)
            self.end_headers()
        elif offset >= len(body):
            self.send_error(416)
        else:
            self.send_response(206 if offset else 200)
            self.send_header("Content-Length", str(len(body) - offset))
            self.end_headers()
            end = (offset + len(body)) // 2 if failure_mode == "cut" else len(body)
            self.wfile.write(body[offset:end])

    def log_message(self, *_):
        pass
