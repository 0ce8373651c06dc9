"""A TCP proxy that adds the same latency in each direction."""

import contextlib
import queue
import socket
import threading
import time


def start(port: int, to_port: int, seconds: float) -> None:
    """Forwards `port` to `to_port`, on whichever loopback address was dialled."""
    listener = socket.create_server(("0.0.0.0", port))

    def accept() -> None:
        while True:
            client, _ = listener.accept()
            server = socket.create_connection((client.getsockname()[0], to_port))
            forward(client, server, seconds)
            forward(server, client, seconds)

    threading.Thread(target=accept, daemon=True).start()


def forward(source: socket.socket, sink: socket.socket, seconds: float) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    in_flight: queue.SimpleQueue[tuple[float, bytes] | None] = queue.SimpleQueue()

    def receive() -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                in_flight.put((time.monotonic() + seconds, data))
        in_flight.put(None)

    def send() -> None:
        with contextlib.suppress(OSError):
            for due, data in iter(in_flight.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    for half in (receive, send):
        threading.Thread(target=half, daemon=True).start()
