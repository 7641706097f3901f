//! Logs two ranks that pass work back and forth, without MPI. Each is a thread here.
//!
//! ```text
//! cargo run --example two_ranks FOLDER
//! trace-convert convert FOLDER
//! ```

use std::error::Error;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;
use std::{env, fs, thread};

use trace_format::Color;
use trace_format::cargo::Value;
use trace_format::log::{Description, Logger, Run};

const STEPS: i32 = 10;
const TAG: i32 = 0;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Result<()> {
    log_into(Path::new(&env::args_os().nth(1).ok_or("usage: two_ranks FOLDER")?))
}

pub(crate) fn log_into(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let run = Run::start(2);
    let first = Logger::create(folder.join("rank0.clog2"), run, 0)?;
    let second = Logger::create(folder.join("rank1.clog2"), run, 1)?;

    let (to_first, first_inbox) = channel();
    let (to_second, second_inbox) = channel();
    let other = thread::spawn(move || work(&second, &to_first, &second_inbox));
    work(&first, &to_second, &first_inbox)?;
    other.join().map_err(|_| "rank 1 panicked")?
}

fn work(log: &Logger, outbox: &Sender<f64>, inbox: &Receiver<f64>) -> Result<()> {
    let red = Color::from_rgb([255, 0, 0]);
    let compute = log.describe_state(Description::new("compute"));
    let exchange = log.describe_state(Description::new("exchange").color(red));
    let progress = log.describe_instant(Description::new("progress").format("step=%d, value=%E"));

    let rank = log.world().rank();
    let mut value = f64::from(rank);
    for step in 0..STEPS {
        log.now().enter(compute, &[]);
        thread::sleep(Duration::from_millis(1 + u64::from(rank)));
        log.now().instant(progress, &[Value::I32(step), Value::F64(value)]).leave(compute, &[]);

        let _exchanging = log.open(exchange);
        log.now().send(1 - rank, TAG, 8);
        outbox.send(value)?;
        value = 0.75 * value + 0.25 * inbox.recv()?;
        log.now().receive(1 - rank, TAG, 8);
    }
    Ok(log.finish()?)
}
