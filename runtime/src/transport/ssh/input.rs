//! A command's input as a short queue of writes. Unlike a pipe's buffer, it holds no memory once they are sent.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;
use tokio::sync::mpsc;
use tokio_util::sync::PollSender;

/// Two full SSH packets.
pub(super) const LONGEST_WRITE: usize = 64 * 1024;
const QUEUED_WRITES: usize = 4;

pub(super) struct Input(PollSender<Vec<u8>>);

/// The receiver ends when the input is shut down or dropped.
pub(super) fn input() -> (Input, mpsc::Receiver<Vec<u8>>) {
    let (sender, receiver) = mpsc::channel(QUEUED_WRITES);
    (Input(PollSender::new(sender)), receiver)
}

impl AsyncWrite for Input {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let length = bytes.len().min(LONGEST_WRITE);
        let sent = ready!(self.0.poll_reserve(context)).and_then(|()| self.0.send_item(bytes[..length].to_vec()));
        Poll::Ready(sent.map(|()| length).map_err(|_| io::ErrorKind::BrokenPipe.into()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.abort_send();
        self.0.close();
        Poll::Ready(Ok(()))
    }
}
