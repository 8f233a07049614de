"""Servers on loopback for the tests of sharing."""

import contextlib
import http.server
import json
import re
import socket
import ssl
import subprocess
import threading
import time
from urllib.parse import unquote, urlsplit

ACCESS_KEY, SECRET_KEY = "goldentestkey", "goldentestsecret"


class FileServer(http.server.ThreadingHTTPServer):
    """Serves a folder. It can ignore ranges, or drop the link once it has sent `budget` bytes.

    A range of over `cap` bytes is answered as `over_cap` says. A file named in `statuses` gets that error.
    """

    ranges = True
    cap = None
    over_cap = "shortened"
    budget = None
    sent = 0

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.statuses = folder, {}
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self._start()

    def do_GET(self):
        body = self._start()
        if self.server.budget is not None:
            body = body[: max(self.server.budget - self.server.sent, 0)]
        self.server.sent += len(body)
        self.wfile.write(body)

    def _start(self):
        path = self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if path.name in self.server.statuses or not path.is_file():
            self.send_error(self.server.statuses.get(path.name, 404))
            return b""
        body = path.read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")) if self.server.ranges else None
        if wanted:
            first, last = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
            if self.server.cap and last - first >= self.server.cap:
                if self.server.over_cap == "refused":
                    self.send_error(416)
                    return b""
                wanted, last = self.server.over_cap == "shortened", first + self.server.cap - 1
        self.send_response(206 if wanted else 200)
        if wanted:
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body


class LiteralStore(FileServer):
    """An S3 stub that keeps each body as it comes, after `alter`. boto frames bodies only over HTTPS."""

    def __init__(self, folder):
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=stub -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*command.split(), "-keyout", key, "-out", self.certificate], check=True, capture_output=True)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate, key)
        self.alter = lambda name, body: body
        super().__init__(folder)
        self.RequestHandlerClass = _StoreHandler
        self.url = self.url.replace("http:", "https:")

    def get_request(self):
        connection, address = super().get_request()
        return self._tls.wrap_socket(connection, server_side=True), address


class _StoreHandler(_Handler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if "list-type" in self.path:
            self._answer(200, b"<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>")
        else:
            super().do_GET()

    def do_PUT(self):
        path = self.server.folder / unquote(self.path).lstrip("/")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(self.server.alter(path.name, self._body()))
        self._answer(200)

    def do_DELETE(self):
        (self.server.folder / unquote(self.path).lstrip("/")).unlink()
        self._answer(204)

    def _body(self):
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        body = b""
        while length := int(self.rfile.readline(), 16):  # Only HTTP's own chunks are taken off, and not `aws-chunked`.
            body += self.rfile.read(length + 2)[:-2]
        self.rfile.readline()
        return body

    def _answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def s3_server(weed, folder):
    """Runs seaweedfs, and gives the variables that lead a client to it and to its bucket `bundles`."""
    import s3fs

    identity = {
        "name": "test",
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with contextlib.ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    command = [weed, "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}", "-ip=127.0.0.1"]
    command += ["-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (
        (folder / "weed.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            _wait_for(ports["s3.port"], server, folder / "weed.log")
            s3fs.S3FileSystem(key=ACCESS_KEY, secret=SECRET_KEY, endpoint_url=endpoint).mkdir("bundles")
            yield {
                "AWS_ACCESS_KEY_ID": ACCESS_KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_DEFAULT_REGION": "us-east-1",
            }
        finally:
            server.kill()


def _wait_for(port, server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise RuntimeError(f"seaweedfs did not start:\n{log.read_text()[-2000:]}")
