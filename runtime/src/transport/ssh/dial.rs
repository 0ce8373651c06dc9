//! Gets a byte stream to an sshd: a socket, a tunnel through a jump host, or a ProxyCommand.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};
use std::time::Duration;

use russh::ChannelOpenFailure;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::SshSettings;
use super::handshake::{Fault, printable};
use super::link::Link;

const DEFAULT_TCP_TIMEOUT: Duration = Duration::from_secs(10);
const LAST_WORDS_PATIENCE: Duration = Duration::from_secs(1);
/// More than a handshake takes.
const EAGER_READS: u8 = 24;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) async fn socket(settings: &SshSettings) -> Result<Box<dyn Stream>, Fault> {
    let addresses = tokio::net::lookup_host((settings.host_name.as_str(), settings.port)).await;
    let addresses = addresses.map_err(|_| Fault::Unreachable("the name does not resolve".into()))?;
    let patience = settings.connect_timeout.unwrap_or(DEFAULT_TCP_TIMEOUT);
    let mut fault = Fault::Unreachable("the name has no address in the chosen AddressFamily".into());
    for address in addresses.filter(|address| settings.only_ipv4.is_none_or(|ipv4| ipv4 == address.is_ipv4())) {
        fault = match timeout(patience, connect(address, settings)).await {
            Ok(Ok(stream)) => return Ok(Box::new(Socket { stream, eager_reads: EAGER_READS })),
            Ok(Err(error)) => Fault::Unreachable(error.to_string()),
            Err(_) => Fault::Silent(patience),
        };
    }
    Err(fault)
}

async fn connect(address: SocketAddr, settings: &SshSettings) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if let Some(source) = settings.bind_address {
        socket.bind((source, 0).into())?;
    }
    socket.set_nodelay(true)?;
    socket.connect(address).await
}

/// Until a session starts, sshd holds each small write back for the last one's acknowledgement, which Linux in turn
/// delays by 40 ms. Acknowledging at once during the handshake avoids those waits.
struct Socket {
    stream: TcpStream,
    eager_reads: u8,
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if read.is_ready() && self.eager_reads > 0 {
            self.eager_reads -= 1;
            #[cfg(target_os = "linux")]
            let _ = self.stream.set_quickack(true);
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

pub(super) async fn tunnel(jump: &Link, settings: &SshSettings) -> Result<Box<dyn Stream>, Fault> {
    let via = &jump.identity.address;
    match jump.handle.channel_open_direct_tcpip(&settings.host_name, settings.port.into(), "127.0.0.1", 0).await {
        Ok(channel) => Ok(Box::new(channel.into_stream())),
        Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => {
            Err(Fault::Refused(format!("the jump host {via} does not allow forwarding to it")))
        }
        Err(russh::Error::ChannelOpenFailure(_)) => {
            Err(Fault::Unreachable(format!("the jump host {via} can't reach it")))
        }
        Err(_) => Err(Fault::Dropped(format!("the link to the jump host {via} was lost"))),
    }
}

/// A running ProxyCommand, which is killed when this is dropped.
pub(super) struct ProxyProcess {
    _child: Child,
    /// The end of its stderr.
    last_words: JoinHandle<Vec<u8>>,
}

impl ProxyProcess {
    pub fn start(line: &str) -> Result<(Self, Box<dyn Stream>), Fault> {
        let mut shell = Command::new("/bin/sh");
        // In its own process group, Ctrl-C does not cut the link under a step that is being allowed to finish.
        shell.arg("-c").arg(format!("exec {line}")).process_group(0).kill_on_drop(true);
        let child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.map_err(|error| Fault::Unreachable(format!("can't start the ProxyCommand: {error}")))?;
        let stream = tokio::io::join(child.stdout.take().expect("piped"), child.stdin.take().expect("piped"));
        let mut stderr = child.stderr.take().expect("piped");
        let last_words = tokio::spawn(async move {
            let mut words = Vec::new();
            while let Ok(1..) = stderr.read_buf(&mut words).await {
                words.drain(..words.len().saturating_sub(300));
            }
            words
        });
        Ok((Self { _child: child, last_words }, Box::new(stream)))
    }

    pub async fn explain(mut self, fault: Fault) -> Fault {
        let Fault::Dropped(why) = fault else { return fault };
        let words = timeout(LAST_WORDS_PATIENCE, &mut self.last_words).await.ok().and_then(Result::ok);
        Fault::Dropped(match printable(&String::from_utf8_lossy(&words.unwrap_or_default())) {
            words if words.is_empty() => format!("{why} (through the ProxyCommand)"),
            words => format!("the ProxyCommand ended: {words}"),
        })
    }
}
