//! A TCP proxy on loopback that cuts, stalls or delays what passes through it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Listens on 127.0.0.1. Reach it with `address: "127.0.0.1", port: proxy.port()`.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    sockets: Vec<TcpStream>,
    connections: usize,
    bytes: usize,
    cut_at: Option<usize>,
    delay: Duration,
    stalled: bool,
    refusing: bool,
    closed: bool,
}

impl State {
    fn cut(&mut self) {
        for socket in self.sockets.drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Proxy {
    /// Forwards to `port` on 127.0.0.1.
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.state.lock().unwrap();
                if state.closed {
                    return;
                }
                state.connections += 1;
                if !state.refusing
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", port))
                {
                    forward(&client, &server, &shared);
                    forward(&server, &client, &shared);
                    state.sockets.extend([client, server]);
                }
            }
        });
        proxy
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many connections have been made to it.
    pub fn connections(&self) -> usize {
        self.state().connections
    }

    /// How much has passed, in both directions together.
    pub fn bytes(&self) -> usize {
        self.state().bytes
    }

    /// Drops every open connection. New ones still work.
    pub fn cut(&self) {
        self.state().cut();
    }

    /// Cuts once, instead of passing on the data that would exceed `bytes` more.
    pub fn cut_after(&self, bytes: usize) {
        let mut state = self.state();
        state.cut_at = Some(state.bytes + bytes);
    }

    /// While on, new connections are closed as soon as they are accepted.
    pub fn refuse(&self, on: bool) {
        self.state().refusing = on;
    }

    /// While on, connections stay open and nothing passes.
    pub fn stall(&self, on: bool) {
        self.state().stalled = on;
        self.shared.changed.notify_all();
    }

    /// Adds latency in each direction.
    pub fn delay(&self, each_way: Duration) {
        self.state().delay = each_way;
    }
}

fn forward(from: &TcpStream, to: &TcpStream, shared: &Arc<Shared>) {
    let (mut from, mut to, shared) = (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
    to.set_nodelay(true).unwrap();
    let (sender, in_flight) = mpsc::sync_channel(64);
    thread::spawn(move || {
        let mut buffer = vec![0; 65536];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if sender.send((Instant::now(), buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        for (sent, data) in in_flight {
            let mut state = shared.changed.wait_while(shared.state.lock().unwrap(), |state| state.stalled).unwrap();
            state.bytes += data.len();
            if state.cut_at.is_some_and(|limit| state.bytes > limit) {
                state.cut_at = None;
                state.cut();
            }
            let due = sent + state.delay;
            drop(state);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&data).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state().closed = true;
        self.cut();
        self.stall(false);
        // Wakes the listening thread, which then sees that it is closed.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
