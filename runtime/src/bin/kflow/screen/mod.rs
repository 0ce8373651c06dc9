//! Shows a run as it goes. One thread does all the writing, so that a stalled or closed stdout can't stall the run.

mod board;
mod log;
pub mod summary;
pub mod table;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use console::Term;
use kflow::render::terminal::{Palette, Tone};
use kflow::{Event, Plan};
use tokio::sync::oneshot;

use self::board::Board;
use self::log::Log;
use crate::context::Context;
use crate::output;

const FRAME: Duration = Duration::from_millis(100);
/// With this many events unwritten, those that only show progress are dropped, so that memory follows the plan's size.
const BACKLOG: usize = 10_000;
/// How long a question waits for the lines before it.
const HOLD_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A line for each step that ends.
    Log,
    /// Only progress, since the graph follows.
    Preview,
    Json,
    /// Only progress, on stderr, since stdout is for a document.
    Aside,
}

impl Mode {
    pub fn or_json(self, json: bool) -> Self {
        if json { Self::Json } else { self }
    }

    pub fn keeps_reports(self) -> bool {
        matches!(self, Self::Preview | Self::Aside)
    }
}

enum Message {
    Plan(Plan),
    Event(Box<Event>),
    Notice(String),
    Text(String),
    /// Clear the board, answer, and write nothing more until the other end of `until` is dropped.
    Hold {
        cleared: oneshot::Sender<()>,
        until: Receiver<()>,
    },
    Drain(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Screen {
    messages: Sender<Message>,
    backlog: Arc<AtomicUsize>,
}

impl Screen {
    pub fn start(context: &Context, mode: Mode) -> io::Result<Self> {
        let (term, palette) = match mode {
            Mode::Aside => (Term::stderr(), context.stderr),
            _ => (Term::stdout(), context.stdout),
        };
        let live = mode != Mode::Json && term.is_term() && !console::is_dumb();
        let (messages, inbox) = mpsc::channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let log = Log::new(palette, live, context.verbose);
        let writer = Writer {
            term,
            mode,
            palette,
            live,
            log,
            board: Board::default(),
            pending: String::new(),
            board_rows: 0,
            backlog: backlog.clone(),
        };
        thread::Builder::new().name("screen".to_owned()).spawn(move || writer.serve(&inbox))?;
        Ok(Self { messages, backlog })
    }

    /// Says whose steps the coming events are.
    pub fn follow(&self, plan: &Plan) {
        self.send(Message::Plan(plan.clone()));
    }

    /// Never blocks.
    pub fn show(&self, event: Event) {
        let only_progress = matches!(event, Event::Output { .. } | Event::Waiting { .. });
        if !only_progress || self.backlog.load(Ordering::Relaxed) < BACKLOG {
            self.backlog.fetch_add(1, Ordering::Relaxed);
            self.send(Message::Event(Box::new(event)));
        }
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.send(Message::Notice(text.into()));
    }

    pub fn write(&self, text: String) {
        self.send(Message::Text(text));
    }

    /// Keeps the screen still, for a question, until the result is dropped.
    pub async fn hold(&self) -> Sender<()> {
        let ((cleared, is_clear), (held, until)) = (oneshot::channel(), mpsc::channel());
        self.send(Message::Hold { cleared, until });
        let _ = tokio::time::timeout(HOLD_PATIENCE, is_clear).await;
        held
    }

    /// Takes the board down, and waits until all has been written.
    pub async fn drained(&self) {
        let (done, is_done) = oneshot::channel();
        self.send(Message::Drain(done));
        let _ = is_done.await;
    }

    fn send(&self, message: Message) {
        // The run goes on without a screen.
        let _ = self.messages.send(message);
    }
}

struct Writer {
    term: Term,
    mode: Mode,
    palette: Palette,
    live: bool,
    log: Log,
    board: Board,
    pending: String,
    /// The rows of the board that is on the terminal now.
    board_rows: usize,
    backlog: Arc<AtomicUsize>,
}

impl Writer {
    fn serve(mut self, inbox: &Receiver<Message>) {
        let mut next_frame = Instant::now() + FRAME;
        loop {
            // A terminal is written once a frame; a pipe, whenever there is nothing more to add.
            let wait = if !self.live && !self.pending.is_empty() {
                Duration::ZERO
            } else {
                next_frame.saturating_duration_since(Instant::now())
            };
            let idle = match inbox.recv_timeout(wait) {
                Ok(message) => {
                    self.handle(message);
                    false
                }
                Err(RecvTimeoutError::Timeout) => true,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            if idle || Instant::now() >= next_frame {
                self.flush(self.live);
                next_frame = Instant::now() + FRAME;
            }
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Plan(plan) => self.log.plan = Some(plan),
            Message::Event(event) => {
                self.backlog.fetch_sub(1, Ordering::Relaxed);
                match self.mode {
                    Mode::Json => self.pending.push_str(&output::json_line(&event)),
                    Mode::Log => self.pending.push_str(&output::joined(self.log.lines(&event))),
                    Mode::Preview | Mode::Aside => self.pending.push_str(&output::joined(self.log.warnings(&event))),
                }
                if self.live {
                    self.board.apply(*event);
                }
            }
            Message::Notice(text) if self.mode == Mode::Json => output::eprint(&format!("{text}\n")),
            Message::Notice(text) => self.pending.push_str(&format!("{}\n", self.palette.paint(Tone::Change, &text))),
            Message::Text(text) => self.pending.push_str(&text),
            Message::Hold { cleared, until } => {
                self.flush(false);
                let _ = cleared.send(());
                let _ = until.recv();
            }
            Message::Drain(done) => {
                self.board = Board::default();
                self.flush(false);
                let _ = done.send(());
            }
        }
    }

    /// Replaces the board with the pending lines and, if asked, a new board. One write, so nothing flickers.
    fn flush(&mut self, with_board: bool) {
        let mut text = match std::mem::take(&mut self.board_rows) {
            0 => String::new(),
            rows => format!("\r\x1b[{rows}A\x1b[J"),
        };
        text.push_str(&std::mem::take(&mut self.pending));
        if with_board {
            let (rows, columns) = self.term.size();
            for line in self.board.lines(self.palette, rows.into()) {
                // A line that wrapped would throw off the count of rows to erase.
                text.push_str(&console::truncate_str(
                    &line.replace('\t', " "),
                    usize::from(columns).saturating_sub(1).max(2),
                    "…",
                ));
                text += "\n";
                self.board_rows += 1;
            }
        }
        if !text.is_empty() {
            // Nobody may be reading any more, and the journal has it all.
            let _ = self.term.write_all(text.as_bytes());
        }
    }
}

/// `release.configure` for `release.configure@web1`.
fn step_name(id: &str) -> &str {
    id.split_once('@').map_or(id, |(name, _)| name)
}

/// `web1` for `release.configure@web1`.
fn host_name(id: &str) -> Option<&str> {
    id.split_once('@').map(|(_, host)| host)
}
