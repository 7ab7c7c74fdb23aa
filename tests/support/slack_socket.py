"""The server's side of one Socket Mode WebSocket."""

import json
import socket
import struct
import threading
from base64 import b64encode
from contextlib import suppress
from hashlib import sha1

_TEXT, _CLOSE, _PING, _PONG = 1, 8, 9, 10


class WebSocket:
    def __init__(self, request):
        self._request = request
        self._sending = threading.Lock()
        key = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = b64encode(sha1(key.encode()).digest())
        self._handshake = b"HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: " + accept + b"\r\n\r\n"

    def accept(self):
        self._request.wfile.write(self._handshake)

    def send(self, frame):
        self._write(_TEXT, json.dumps(frame).encode())

    def frames(self):
        """What the client sends, until it hangs up. Its first ping says that it has read the handshake."""
        read = self._request.rfile.read
        with suppress(OSError, struct.error):
            while True:
                first, second = struct.unpack("BB", read(2))
                length = second & 127
                length = struct.unpack("!H", read(2))[0] if length == 126 else length
                mask = read(4)
                data = bytes(byte ^ mask[index % 4] for index, byte in enumerate(read(length)))
                if first & 15 == _CLOSE:
                    return
                if first & 15 == _PING:
                    self._write(_PONG, data)
                yield json.loads(data) if first & 15 == _TEXT else {}

    def cut(self):
        with suppress(OSError):
            self._request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._request.connection.shutdown(socket.SHUT_RDWR)

    def _write(self, opcode, data):
        length = bytes([len(data)]) if len(data) < 126 else struct.pack("!BH", 126, len(data))
        with self._sending:
            self._request.wfile.write(bytes([128 | opcode]) + length + data)
