//! All that calls need from other ranks, in the order in which it came in the run.

use crate::analysis::delays::TracedWait;
use crate::analysis::waits::{Candidate, Dependency, Pattern};
use crate::error::Result;
use crate::relay::Sender;
use crate::scratch::{Sorted, Tape};

pub enum Need {
    Known(Dependency),
    /// Some dependencies show only in the timing, and so are known only where a rank waited.
    Inferred(Candidate),
}

pub fn in_order(
    dependencies: Sorted<Dependency>,
    waits: &Tape<TracedWait>,
    sender: &mut Sender<'_, Need>,
) -> Result<()> {
    let waits = waits.forwards().map(|traced| traced.map(|it| it.wait));
    let mut inferred = waits.filter(|wait| !wait.as_ref().is_ok_and(has_dependency));
    let mut next = inferred.next().transpose()?;
    for dependency in dependencies {
        let dependency = dependency?;
        while let Some(wait) = next.take_if(|wait| wait.end <= dependency.time) {
            sender.send(Need::Inferred(wait))?;
            next = inferred.next().transpose()?;
        }
        sender.send(Need::Known(dependency))?;
    }
    next.map(Ok).into_iter().chain(inferred).try_for_each(|wait| sender.send(Need::Inferred(wait?)))
}

/// Whether a [`Dependency`] says what the wait does.
fn has_dependency(wait: &Candidate) -> bool {
    match wait.pattern() {
        Pattern::LateSender | Pattern::Finalize => true,
        Pattern::EarlyScan | Pattern::LateRelay => false,
        _ => wait.group > 0,
    }
}
