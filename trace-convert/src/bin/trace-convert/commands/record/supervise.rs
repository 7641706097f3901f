//! Waiting for the user's command, passing signals on to it, and ending it if it hangs.

use std::io;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{
    SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGURG, SIGUSR1, SIGUSR2, SIGXCPU,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::job::Job;
use super::processes;
use super::run::RecordedRun;
use super::watch::Watch;
use crate::signals::heeded;

/// The signals that end a job, and those by which batch systems warn it of its end.
const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const WARNING: [i32; 5] = [SIGALRM, SIGURG, SIGUSR1, SIGUSR2, SIGXCPU];

/// The code of a signal that a terminal sent.
const SI_KERNEL: i32 = 0x80;

const TICK: Duration = Duration::from_millis(20);

pub struct Ending {
    pub status: ExitStatus,
    /// Whether `--hang-after` ended the job.
    pub has_hung: bool,
    /// Whether the user has been told why it stood still.
    pub is_diagnosed: bool,
    /// Whether a signal came from outside.
    pub was_interrupted: bool,
}

/// Runs the command to its end. It fails only if the command cannot be started.
pub fn run(command: &mut Command, job: &mut Job, watch: &mut Watch<'_>) -> io::Result<Ending> {
    let mut signals =
        SignalsInfo::<WithRawSiginfo>::new(heeded(&[&ENDING[..], &WARNING].concat()))?;
    let mut child = command.spawn()?;
    let (id, handle) = (Pid::from_child(&child), signals.handle());
    let (last_words, console) = (watch.last_words.clone(), watch.console());
    // A diagnosis can keep this thread busy for a while, and a signal must not wait for that.
    let relay = thread::Builder::new().spawn(move || {
        let mut was_interrupted = false;
        for signal in signals.forever() {
            was_interrupted = true;
            if signal.si_signo == SIGTERM {
                last_words.tell(&console);
            }
            // A terminal signals the launcher too, which takes a second Ctrl-C as an order to give up.
            if signal.si_code != SI_KERNEL || ![SIGINT, SIGQUIT].contains(&signal.si_signo) {
                Signal::from_named_raw(signal.si_signo).map(|signal| kill_process(id, signal));
            }
        }
        was_interrupted
    });
    let mut has_hung = false;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if !has_hung && watch.has_hung(job) {
            job.runs.iter_mut().for_each(RecordedRun::order_to_end);
            processes::end(child.id(), job);
            has_hung = true;
        }
        thread::sleep(TICK);
    };
    handle.close();
    let was_interrupted = has_hung || relay.is_ok_and(|relay| relay.join().unwrap_or(true));
    // From here on, these end this program as usual.
    for signal in heeded(&ENDING) {
        signal_hook::flag::register_conditional_default(signal, Arc::new(true.into())).ok();
    }
    Ok(Ending { status, has_hung, is_diagnosed: watch.last_words.are_told(), was_interrupted })
}
