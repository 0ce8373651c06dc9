//! An authenticated connection, and the commands that run over it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use russh::client::{Handle, Msg};
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Disconnect, Pty};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, WriteHalf, duplex, split};
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::dial::ProxyProcess;
use super::handshake::Observer;
use super::input::{LONGEST_WRITE, input};
use crate::transport::{Channel, Connection, Identity, LinkError, MOST_DESCRIPTORS};

const PIECE: usize = 2048;
/// Each output's buffer grows to this only if it has to.
const BUFFER: usize = 256 * 1024;
/// A full stderr that nobody reads for this long loses what follows.
const STDERR_PATIENCE: Duration = Duration::from_secs(2);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);

/// Any of a few tunnels may be the last to keep its jump host's connection open, so each is charged for that.
const CHARGED_TUNNELS: usize = 8;

/// A terminal that passes every byte unchanged.
#[rustfmt::skip]
const RAW_MODES: &[(Pty, u32)] = &[
    (Pty::ECHO, 0), (Pty::ECHONL, 0), (Pty::ICANON, 0), (Pty::ISIG, 0), (Pty::IEXTEN, 0), (Pty::OPOST, 0),
    (Pty::ICRNL, 0), (Pty::INLCR, 0), (Pty::IGNCR, 0), (Pty::ISTRIP, 0), (Pty::PARMRK, 0), (Pty::IMAXBEL, 0),
    (Pty::IXON, 0), (Pty::IXOFF, 0), (Pty::IXANY, 0), (Pty::CS8, 1),
];

pub(super) struct Link {
    pub handle: Handle<Observer>,
    pub identity: Identity,
    pub env: Vec<(String, String)>,
    pub closed: CancellationToken,
    pub carrier: Arc<Carrier>,
    /// Each link that runs over this one holds a clone.
    pub tunnels: Arc<()>,
}

/// What a link runs over. It must outlive every channel.
pub(super) struct Carrier {
    jump: Option<(Arc<Link>, Arc<()>)>,
    proxy: Option<ProxyProcess>,
}

impl Carrier {
    pub fn new(jump: Option<Arc<Link>>, proxy: Option<ProxyProcess>) -> Self {
        Self { jump: jump.map(|jump| (jump.clone(), jump.tunnels.clone())), proxy }
    }
}

#[async_trait]
impl Connection for Link {
    async fn open(&self, command: &str, terminal: bool) -> Result<Channel, LinkError> {
        let lost = || LinkError::Unreachable(format!("the connection to {} was lost", self.identity.address));
        let (mut incoming, outgoing) = match self.closed.run_until_cancelled(self.handle.channel_open_session()).await {
            Some(Ok(channel)) => channel.split(),
            Some(Err(russh::Error::ChannelOpenFailure(_))) => return Err(LinkError::SessionLimit),
            Some(Err(_)) | None => return Err(lost()),
        };
        if terminal {
            outgoing.request_pty(true, "dumb", 0, 0, 0, 0, RAW_MODES).await.map_err(|_| lost())?;
            if !is_granted(&mut incoming).await.ok_or_else(lost)? {
                let _ = outgoing.close().await;
                return Err(LinkError::Refused(format!("{} allows no terminal (PermitTTY)", self.identity.address)));
            }
        }
        for (name, value) in &self.env {
            outgoing.set_env(false, name, value).await.map_err(|_| lost())?;
        }
        // Input may follow at once: waiting for the reply would cost a round trip. A refusal shows on stderr.
        outgoing.exec(true, command).await.map_err(|_| lost())?;
        let (stdin, input) = input();
        let [(stdout, output), (stderr, errors)] = [(); 2].map(|()| duplex(BUFFER));
        let (closed, carrier) = (self.closed.clone(), self.carrier.clone());
        tokio::spawn(async move {
            closed.run_until_cancelled(relay(incoming, &outgoing, input, output, errors)).await;
            // russh sends no close for a channel that is merely dropped.
            let _ = outgoing.close().await;
            drop(carrier);
        });
        Ok(Channel { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr: Box::new(stderr) })
    }

    fn identity(&self) -> Identity {
        self.identity.clone()
    }

    fn descriptors(&self) -> usize {
        match (&self.carrier.jump, &self.carrier.proxy) {
            (Some((_, tunnels)), _) if Arc::strong_count(tunnels) > 1 + CHARGED_TUNNELS => 0,
            (Some((jump, _)), _) => jump.descriptors(),
            (None, Some(_)) => MOST_DESCRIPTORS,
            (None, None) => 1,
        }
    }

    async fn close(&self) {
        self.closed.cancel();
        let _ = timeout(FAREWELL_PATIENCE, self.handle.disconnect(Disconnect::ByApplication, "", "")).await;
    }
}

async fn is_granted(incoming: &mut ChannelReadHalf) -> Option<bool> {
    loop {
        match incoming.wait().await? {
            ChannelMsg::Success => return Some(true),
            ChannelMsg::Failure => return Some(false),
            _ => {}
        }
    }
}

/// Moves bytes until the server closes the channel or the caller has dropped all three streams.
/// Ending the sender along with the receiver frees a writer that is waiting for window space.
async fn relay(
    incoming: ChannelReadHalf,
    outgoing: &ChannelWriteHalf<Msg>,
    input: Receiver<Vec<u8>>,
    output: DuplexStream,
    errors: DuplexStream,
) {
    let ((mut output_reader, output), (mut errors_reader, errors)) = (split(output), split(errors));
    let abandoned = async {
        send(input, outgoing).await;
        // Nothing is ever written in this direction, so a read ends only when the other end is dropped.
        let _ = output_reader.read_u8().await;
        let _ = errors_reader.read_u8().await;
    };
    tokio::select! {
        () = receive(incoming, output, errors) => {}
        () = abandoned => {}
    }
}

async fn send(mut input: Receiver<Vec<u8>>, outgoing: &ChannelWriteHalf<Msg>) {
    while let Some(bytes) = input.recv().await {
        if send_write(bytes, outgoing).await.is_err() {
            return;
        }
    }
    let _ = outgoing.eof().await;
}

/// russh keeps a buffer as large as the most that it ever sent at once. So all but bulk data goes in pieces, each
/// of which it gets a turn to send.
async fn send_write(bytes: Vec<u8>, outgoing: &ChannelWriteHalf<Msg>) -> Result<(), russh::Error> {
    if bytes.len() <= PIECE || bytes.len() == LONGEST_WRITE {
        return outgoing.data_bytes(bytes).await;
    }
    for piece in bytes.chunks(PIECE) {
        outgoing.data_bytes(piece.to_vec()).await?;
        tokio::task::yield_now().await;
    }
    Ok(())
}

async fn receive(
    mut incoming: ChannelReadHalf,
    mut output: WriteHalf<DuplexStream>,
    mut errors: WriteHalf<DuplexStream>,
) {
    let mut errors_are_read = true;
    // An exit status may come before the last data, or never, so only the close ends this.
    while let Some(message) = incoming.wait().await {
        match message {
            ChannelMsg::Data { data } => {
                let _ = output.write_all(&data).await;
            }
            ChannelMsg::ExtendedData { data, .. } if errors_are_read => {
                errors_are_read = timeout(STDERR_PATIENCE, errors.write_all(&data)).await.is_ok();
            }
            ChannelMsg::Eof => {
                let _ = output.shutdown().await;
            }
            ChannelMsg::Failure => {
                let _ = errors.write_all(b"the server refused to run a command\n").now_or_never();
                return;
            }
            ChannelMsg::Close => return,
            _ => {}
        }
    }
}
