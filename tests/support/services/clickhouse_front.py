"""ClickHouse's HTTP interface over the real engine (chDB), for machines with no Docker: FOLDER PORT [PEM USER:PASSWORD]

It passes on statements, settings, parameters and insert bodies. It has no compression. Given a file with a
certificate and its key, it speaks only TLS and lets in one user.
"""

import re
import ssl
import sys
import tempfile
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb
from clickhouse_connect.driver._backend.chdb_backend import CHDB_TRANSPORT_SETTINGS
from clickhouse_connect.driver.binding import format_str


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _run(self, session, options, body):
        statement = options.pop("query", "")
        parameters = {name[6:]: options.pop(name) for name in list(options) if name.startswith("param_")}
        if database := options.get("database"):
            session.query(f"USE {database}")
        settings = [f"{k} = {format_str(v)}" for k, v in options.items() if k not in CHDB_TRANSPORT_SETTINGS]
        if settings:
            session.query(f"SET {', '.join(settings)}")
        if not statement and body.startswith(b"INSERT") and b" FORMAT " in body.partition(b"\n")[0]:
            first, _, body = body.partition(b"\n")
            statement = first.decode()
        if statement.startswith("INSERT") and body:
            head, _, data_format = statement.strip().rpartition(" FORMAT ")
            with tempfile.NamedTemporaryFile() as file:
                file.write(body)
                file.flush()
                return session.query(f"{head} FROM INFILE '{file.name}' FORMAT {data_format}").bytes()
        statement += body.decode()
        if statement.startswith("DROP") and chdb.engine_version.startswith("25."):
            statement = statement.removesuffix(" SYNC")  # That chDB never finishes a drop, and would wait for ever.
        return session.query(statement, "TabSeparated", params=parameters).bytes()

    def _answer(self, body):
        if sys.argv[4:] and self.headers["authorization"] != f"Basic {b64encode(sys.argv[4].encode()).decode()}":
            return 403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)"
        session = chdb.connect(sys.argv[1])
        try:
            return 200, self._run(session, dict(parse_qsl(urlsplit(self.path).query)), body) or b""
        except RuntimeError as error:
            return 400, str(error).encode()
        finally:
            session.close()

    def do_POST(self):
        status, answer = self._answer(self._body())
        self.send_response(status)
        if status != 200 and (code := re.search(rb"Code: (\d+)", answer)):
            self.send_header("x-clickhouse-exception-code", code[1].decode())
        if self.close_connection:
            self.send_header("connection", "close")
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    engine = chdb.connect(sys.argv[1])  # keeps the engine up between requests
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
    if sys.argv[3:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[3])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
