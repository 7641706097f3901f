//! Keeping a large output from filling the system's file cache.
//!
//! There it would displace the mapped input and other users' files, and finding fresh pages for it
//! can cost more than the conversion.

use std::fs::File;
use std::ops::Range;
use std::sync::mpsc::{self, Sender};
use std::thread;

use crate::memory::SMALL_STACK;

/// This much stays in the cache, so that the next program finds an ordinary output there.
const KEPT: u64 = 512 << 20;
const STEP: u64 = 16 << 20;

/// Has a file's pages written out and released, on a thread for which no one waits: a slow disk
/// only lets it fall behind.
pub struct Evictor {
    end: u64,
    ends: Sender<u64>,
}

impl Evictor {
    pub fn start(file: File) -> Self {
        let (ends, incoming) = mpsc::channel();
        let follow = move || incoming.into_iter().for_each(|end| evict(&file, KEPT..end));
        // Under a limit on processes, the pages stay in the cache.
        let _ = thread::Builder::new().stack_size(SMALL_STACK).spawn(follow);
        Self { end: KEPT, ends }
    }

    /// Stays a step behind `position`, since the latest bytes have yet to reach the file.
    pub fn follow(&mut self, position: u64) {
        while self.end + 2 * STEP <= position {
            self.end += STEP;
            let _ = self.ends.send(self.end);
        }
    }
}

/// One call starts to write a page, and a later one releases it. It is only advice, which a pipe refuses.
#[cfg(target_os = "linux")]
fn evict(file: &File, Range { start, end }: Range<u64>) {
    use rustix::fs::{Advice, fadvise};
    let _ = fadvise(file, start, (end - start).try_into().ok(), Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn evict(_: &File, _: Range<u64>) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eviction_spares_the_start_and_the_latest_bytes() {
        let (ends, incoming) = mpsc::channel();
        let mut evictor = Evictor { end: KEPT, ends };
        let mut ends_at = |position| {
            evictor.follow(position);
            incoming.try_iter().collect::<Vec<_>>()
        };
        assert!(ends_at(KEPT + STEP).is_empty());
        assert_eq!(ends_at(KEPT + 3 * STEP), [KEPT + STEP, KEPT + 2 * STEP]);
        assert!(ends_at(0).is_empty());
    }
}
