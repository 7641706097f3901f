//! Finding and ending the job's processes on this host, and no others.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::job::Job;

/// How long they get to heed `SIGTERM` before they are killed.
const GRACE: Duration = Duration::from_secs(10);

/// A process. Its start tells it from a later one that gets the same id.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Process {
    id: i32,
    start: u64,
}

/// Ends the command, whose process is `root`, and all that it has started.
pub fn end(root: u32, job: &Job) {
    let (name, folder) = job.variable();
    let mark = [name.as_bytes(), b"=", folder.as_os_str().as_bytes()].concat();
    let (start, mut known) = (Instant::now(), Vec::new());
    loop {
        let members =
            members(|process| process.id == root as i32 || known.contains(&process), &mark);
        let is_late = start.elapsed() > GRACE;
        // One that sleeps in the kernel may outlast even `SIGKILL`.
        if members.is_empty() || start.elapsed() > 2 * GRACE {
            return;
        }
        // What a script starts in answer to the signal may be cleaning up, and is left to do that.
        for process in members.iter().filter(|_| is_late || known.is_empty()) {
            for signal in if is_late { &[Signal::KILL][..] } else { &[Signal::TERM, Signal::CONT] }
            {
                Pid::from_raw(process.id).map(|id| kill_process(id, *signal));
            }
        }
        known = members;
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// The living processes that are known to be the job's or have its `mark` in their environment, and
/// their descendants. The mark finds those that have left their parents, as daemons do.
fn members(is_known: impl Fn(Process) -> bool, mark: &[u8]) -> Vec<Process> {
    let is_marked = |process: Process| {
        let environment = fs::read(format!("/proc/{}/environ", process.id)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == mark)
    };
    let (mut members, mut others) = (Vec::new(), HashMap::<i32, Vec<Process>>::new());
    let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
    for (process, parent) in ids.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?))
    {
        match is_known(process) || is_marked(process) {
            true => members.push(process),
            false => others.entry(parent).or_default().push(process),
        }
    }
    let mut next = 0;
    while let Some(parent) = members.get(next).copied() {
        members.extend(others.remove(&parent.id).unwrap_or_default());
        next += 1;
    }
    members
}

/// A process and the id of its parent, unless it has ended. The fields are those of `proc(5)`.
fn read(id: i32) -> Option<(Process, i32)> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    // A process whose first thread has ended shows as a zombie while its others run.
    let has_ended = *fields.first()? == "Z" && *fields.get(17)? == "1";
    let process = Process { id, start: fields.get(19)?.parse().ok()? };
    (!has_ended).then_some((process, fields[1].parse().ok()?))
}
