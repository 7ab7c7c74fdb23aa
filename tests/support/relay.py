"""One loopback address in front of a server that a test can exchange, as a load balancer or a DNS name would be."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import ThreadingTCPServer


class Relay(ThreadingTCPServer):
    """Each new connection goes to `target`, a `host:port`."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target = target
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection(tuple(self.target.split(":"))) as server:
            other = {client: server, server: client}
            while data := (sender := select.select(list(other), [], [])[0][0]).recv(65_536):
                other[sender].sendall(data)
