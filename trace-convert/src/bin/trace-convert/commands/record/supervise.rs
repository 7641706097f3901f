//! Waiting for the user's command, passing signals on to it, and ending it if it hangs.

use std::io;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::signals::heeded;

const PASSED_ON: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// The code of a signal that a terminal sent.
const SI_KERNEL: i32 = 0x80;

const TICK: Duration = Duration::from_millis(20);

/// How long a launcher gets to end its ranks before it is killed.
const GRACE: Duration = Duration::from_secs(10);

/// Returns the command's status, and whether it was ended because `has_hung` said so.
pub fn wait(
    mut child: Child,
    mut has_hung: impl FnMut() -> bool,
) -> io::Result<(ExitStatus, bool)> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(heeded(&PASSED_ON))?;
    let pid = Pid::from_child(&child);
    let mut ended_at = None::<Instant>;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        // A terminal signals the launcher too, which takes a second Ctrl-C as an order to give up.
        let own =
            signals.pending().filter(|info| info.si_code != SI_KERNEL || info.si_signo == SIGHUP);
        for signal in own.filter_map(|info| Signal::from_named_raw(info.si_signo)) {
            kill_process(pid, signal).ok();
        }
        match ended_at {
            None if has_hung() => {
                kill_process(pid, Signal::TERM).ok();
                ended_at = Some(Instant::now());
            }
            Some(time) if time.elapsed() > GRACE => child.kill()?,
            _ => {}
        }
        thread::sleep(TICK);
    };
    // From here on, these end this program as usual.
    for signal in heeded(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM]) {
        signal_hook::flag::register_conditional_default(signal, Arc::new(true.into()))?;
    }
    Ok((status, ended_at.is_some()))
}
