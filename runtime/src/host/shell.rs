//! One long-lived `sh` on a host, and the frames that are exchanged with it.

use std::io;

use futures_util::FutureExt;
use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::OwnedSemaphorePermit;

use super::program::CHANGING;
use super::wire::{Call, Frame, Reply, last_line};
use crate::transport::Channel;

/// Above the most that the host's program sends in one frame.
const LONGEST_FRAME: usize = 40 << 20;
const KEPT_NOISE: usize = 4096;

pub(super) struct Shell {
    stdin: Box<dyn AsyncWrite + Send + Unpin>,
    incoming: Incoming,
    can_change: bool,
    /// The pool's descriptors that it holds beyond those of its connection.
    pub room: Option<OwnedSemaphorePermit>,
}

struct Incoming {
    stdout: Box<dyn AsyncRead + Send + Unpin>,
    stderr: Option<Box<dyn AsyncRead + Send + Unpin>>,
    buffer: Vec<u8>,
    noise: Vec<u8>,
    /// A newline, the mark and a space.
    separator: Vec<u8>,
}

impl Shell {
    pub fn new(channel: Channel, mark: &str) -> Shell {
        let incoming = Incoming {
            stdout: channel.stdout,
            stderr: Some(channel.stderr),
            buffer: Vec::new(),
            noise: Vec::new(),
            separator: format!("\n{mark} ").into_bytes(),
        };
        Shell { stdin: channel.stdin, incoming, can_change: false, room: None }
    }

    /// Sends the first request, and reads its reply from after the word `start`, if that is still to come.
    pub async fn greet(&mut self, program: &str, start: Option<&str>) -> io::Result<Reply> {
        let (stdin, incoming) = (&mut self.stdin, &mut self.incoming);
        let receive = async {
            if let Some(start) = start {
                incoming.skip_to(&[start]).await?;
            }
            incoming.reply(&mut |_| false).await
        };
        // If the write fails, what the host printed says why.
        let send = async { io::Result::Ok(send(stdin, program).await.is_ok()) };
        tokio::try_join!(send, receive).map(|(_, reply)| reply)
    }

    /// Drops what the login prints, up to the end of one of the words. Gives that word's index.
    pub async fn skip_to(&mut self, words: &[&str]) -> io::Result<usize> {
        self.incoming.skip_to(words).await
    }

    pub async fn type_line(&mut self, text: &str) -> io::Result<()> {
        send(&mut self.stdin, &format!("{text}\n")).await
    }

    pub fn last_words(&self) -> String {
        let said = [&self.incoming.buffer, &self.incoming.noise].map(|bytes| String::from_utf8_lossy(bytes));
        said.iter().find_map(|text| last_line(text)).map(|line| format!(": {line}")).unwrap_or_default()
    }

    /// Whether an idle shell has ended, as far as can be told without waiting.
    pub fn has_ended(&mut self) -> bool {
        matches!(self.incoming.fill().now_or_never(), Some(Err(_)))
    }

    /// The braces keep a request that was cut short from running at all.
    async fn send_call(&mut self, call: &Call, afterwards: &str) -> io::Result<()> {
        let program = if call.changing && !self.can_change { CHANGING.as_str() } else { "" };
        self.can_change |= call.changing;
        let text = format!("{{ {program}{}; k_done=$?; k_say \"end $k_done\"; {afterwards}}} </dev/null\n", call.text);
        send(&mut self.stdin, &text).await
    }

    /// Makes a request. `consume` sees each frame as it comes, and keeps it out of the reply by giving true.
    pub async fn call(&mut self, call: &Call, consume: &mut (dyn FnMut(&Frame) -> bool + Send)) -> io::Result<Reply> {
        self.send_call(call, "").await?;
        self.incoming.reply(consume).await
    }

    /// Makes a request that reads `content` once it says `ready`. A shell that fails at it exits, since it would
    /// otherwise run the rest of the content.
    pub async fn upload(
        &mut self,
        call: &Call,
        content: &mut (dyn AsyncRead + Send + Unpin),
        size: u64,
    ) -> io::Result<Reply> {
        self.send_call(call, "[ \"$k_done\" = 0 ] || exit; ").await?;
        let (tell, told) = tokio::sync::oneshot::channel();
        let mut tell = Some(tell);
        let mut on_frame =
            |frame: &Frame| frame.tag == "ready" && tell.take().is_some_and(|tell| tell.send(()).is_ok());
        let stdin = &mut self.stdin;
        let stream = async {
            if told.await.is_ok() {
                let mut content = tokio::io::BufReader::with_capacity(1 << 20, content.take(size));
                match tokio::io::copy_buf(&mut content, stdin).await {
                    Ok(sent) if sent == size => {}
                    // Only the end of its input frees a host that waits for the rest.
                    _ => drop(stdin.shutdown().await.map(|()| *stdin = Box::new(tokio::io::sink()))),
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            reply = self.incoming.reply(&mut on_frame) => reply,
            never = stream => never,
        }
    }

    /// Makes a request whose first frame may be of any size, and writes that frame to `sink`.
    pub async fn download(&mut self, call: &Call, sink: &mut (dyn AsyncWrite + Send + Unpin)) -> io::Result<Reply> {
        self.send_call(call, "").await?;
        let incoming = &mut self.incoming;
        loop {
            let found = memmem::find(&incoming.buffer, &incoming.separator);
            // The last bytes stay, as they may be the start of the separator, or the host's complaint.
            let passed = found.unwrap_or(incoming.buffer.len()).saturating_sub(KEPT_NOISE);
            sink.write_all(&incoming.buffer[..passed]).await?;
            incoming.buffer.drain(..passed);
            if found.is_some() {
                break;
            }
            incoming.fill().await?;
        }
        let mut reply = incoming.reply(&mut |_| false).await?;
        sink.write_all(&reply.take("content").unwrap_or_default()).await?;
        sink.flush().await?;
        Ok(reply)
    }
}

async fn send(stdin: &mut (dyn AsyncWrite + Send + Unpin), text: &str) -> io::Result<()> {
    stdin.write_all(text.as_bytes()).await?;
    stdin.flush().await
}

impl Incoming {
    /// Reads more. Stderr is drained too: an unread stream would stall the whole connection.
    async fn fill(&mut self) -> io::Result<()> {
        self.buffer.reserve(4096);
        loop {
            let (stderr, noise) = (&mut self.stderr, &mut self.noise);
            let drain = async {
                match stderr {
                    Some(stderr) => stderr.read_buf(noise).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                read = drain => match read {
                    Ok(1..) => drop(self.noise.drain(..self.noise.len().saturating_sub(KEPT_NOISE))),
                    _ => self.stderr = None,
                },
                read = self.stdout.read_buf(&mut self.buffer) => {
                    return if read? == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) };
                }
            }
        }
    }

    async fn skip_to(&mut self, words: &[&str]) -> io::Result<usize> {
        loop {
            let places = words.iter().enumerate().filter_map(|(index, word)| {
                memmem::find(&self.buffer, word.as_bytes()).map(|start| (start + word.len(), index))
            });
            if let Some((end, index)) = places.min() {
                self.buffer.drain(..end);
                return Ok(index);
            }
            self.buffer.drain(..self.buffer.len().saturating_sub(KEPT_NOISE));
            self.fill().await?;
        }
    }

    async fn frame(&mut self) -> io::Result<Frame> {
        let mut searched = 0;
        loop {
            match memmem::find(&self.buffer[searched..], &self.separator).map(|offset| searched + offset) {
                Some(start) => {
                    let tag = start + self.separator.len();
                    if let Some(length) = memchr::memchr(b'\n', &self.buffer[tag..]) {
                        let rest = self.buffer.split_off(tag + length + 1);
                        let mut bytes = std::mem::replace(&mut self.buffer, rest);
                        let tag = String::from_utf8_lossy(&bytes[tag..tag + length]).into_owned();
                        bytes.truncate(start);
                        bytes.shrink_to_fit();
                        return Ok(Frame { tag, bytes });
                    }
                    searched = start;
                }
                None => searched = self.buffer.len().saturating_sub(self.separator.len()),
            }
            if self.buffer.len() > LONGEST_FRAME {
                return Err(io::Error::other("the host's reply is too long"));
            }
            self.fill().await?;
        }
    }

    async fn reply(&mut self, consume: &mut (dyn FnMut(&Frame) -> bool + Send)) -> io::Result<Reply> {
        let mut frames = Vec::new();
        loop {
            let frame = self.frame().await?;
            if let Some(code) = frame.tag.strip_prefix("end ") {
                return Ok(Reply::ended_by(&frame, code, frames));
            }
            if !consume(&frame) {
                frames.push(frame);
            }
        }
    }
}
