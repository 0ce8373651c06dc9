//! A web server on loopback that stands for every source. It is an HTTP proxy too, to itself alone.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

pub struct Web {
    /// `127.0.1.9:PORT`. The recipe takes 127.0.0.1 for a proxy that guests can't reach.
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Web {
    pub fn serving(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.1.9:0").unwrap();
        let web = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = web.requests.clone();
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| drop(answer(&client, &folder, &requests)))
        });
        web
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn answer(mut client: &TcpStream, folder: &Path, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    let head: Vec<_> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    requests.lock().unwrap().push(head.join("\n"));
    let mut words = head.first().map_or("", String::as_str).split(' ');
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let path = target.trim_start_matches("http://").split_once('/').unwrap_or_default().1;
    let (status, body) = match fs::read(folder.join(path)) {
        _ if method == "CONNECT" || target.contains("blocked") => (502, Vec::new()),
        _ if path == "v2/" => (401, Vec::new()),
        Ok(body) => (200, body),
        Err(_) => (404, Vec::new()),
    };
    write!(client, "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
    client.write_all(if method == "HEAD" { &[] } else { &body })
}
