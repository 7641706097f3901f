//! What keeps MPI busy once all partners have come, and the one cure that fits it.
//!
//! By Hockney's model a transfer takes a latency, and its size over a bandwidth. So its size says
//! which of the two it is bound by.

use trace_format::mpi::{Flow, Form, Function, Operation};

use crate::analysis::diagnosis::{BusyCalls, Cure};
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::places::CallAt;
use crate::analysis::profile::VolumeRow;
use crate::analysis::report::SiteRow;
use crate::analysis::thresholds::{MANY_CALLS, SMALL_ACCESS, SMALL_MESSAGE};
use crate::analysis::traffic::SizeRow;

/// The rows of a report that are about calls. The volumes are by site, if the trace has sites.
pub struct CallFacts<'a> {
    pub sites: &'a [SiteRow],
    pub sent: &'a [VolumeRow],
    pub io: &'a [VolumeRow],
    pub sizes: &'a [SizeRow],
    pub ranks: usize,
}

impl CallFacts<'_> {
    /// The site, of MPI-IO or not, that has the most time without waiting.
    pub fn busiest(&self, is_io: bool) -> Option<BusyCalls> {
        let sites = self.sites.iter().filter_map(|it| Some((it, Function::named(it.call.trim())?)));
        let sites = sites.filter(|(_, function)| {
            matches!(function.operation(), Operation::File | Operation::CollectiveFile) == is_io
        });
        let &(site, function) = descending(sites, |it| it.0.total_s - it.0.wait_s).first()?;
        let volumes = if is_io { self.io } else { self.sent };
        let own = volumes.iter().find(|row| row.name == site.call && row.site == site.id);
        let bytes = own.map(|row| row.volume.mean_bytes).or_else(|| match function.operation() {
            Operation::File | Operation::CollectiveFile => None,
            operation if operation.is_collective() => None,
            _ => self.mean_message(),
        });
        let size = bytes.map(|it| (it, it < if is_io { SMALL_ACCESS } else { SMALL_MESSAGE }));
        let calls = ratio(site.count as f64, self.ranks as f64);
        Some(BusyCalls {
            call: CallAt { call: Some(site.call.trim().to_owned()), site: site.site.clone() },
            count: site.count,
            each_s: ratio(site.total_s - site.wait_s, site.count as f64),
            size,
            cure: cure(function, size.map(|it| it.1), calls),
        })
    }

    /// A call that receives or completes has no size of its own.
    fn mean_message(&self) -> Option<f64> {
        let count: f64 = self.sizes.iter().map(|row| row.count as f64).sum();
        (count > 0.0).then(|| self.sizes.iter().map(|row| row.bytes as f64).sum::<f64>() / count)
    }
}

/// An average rank makes so many `calls`.
fn cure(function: Function, is_small: Option<bool>, calls: f64) -> Cure {
    use Operation::*;
    let blocks = function.form() == Form::Blocking
        && matches!(function.operation(), Send | Receive | SendReceive | Collective(_));
    match (function.operation(), is_small) {
        (File, Some(true)) => Cure::UseCollectiveIo,
        (CollectiveFile, Some(true)) if calls > 1.0 => Cure::Combine,
        (File | CollectiveFile, _) => Cure::MoveLess,
        (Collective(Flow::Barrier) | Fence | CreateCommunicator | CreateOrFreeWindow, _) => {
            Cure::SynchronizeLess
        }
        (_, Some(true) | None) if calls >= MANY_CALLS => Cure::Combine,
        _ if blocks => Cure::Overlap,
        (_, Some(true)) => Cure::PlaceCloser,
        _ => Cure::MoveLess,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cure_is_one_that_the_calls_follow_already() {
        for (name, is_small, calls, expected) in [
            ("MPI_Sendrecv", true, 1e4, Cure::Combine),
            ("MPI_Sendrecv", false, 1e4, Cure::Overlap),
            ("MPI_Waitall", false, 10.0, Cure::MoveLess),
            ("MPI_Waitall", true, 10.0, Cure::PlaceCloser),
            ("MPI_Barrier", true, 1e4, Cure::SynchronizeLess),
            ("MPI_File_write_at", true, 1e4, Cure::UseCollectiveIo),
            ("MPI_File_write_at_all", true, 1e4, Cure::Combine),
            ("MPI_File_write_at_all", true, 1.0, Cure::MoveLess),
            ("MPI_File_write_at_all", false, 10.0, Cure::MoveLess),
        ] {
            let function = Function::named(name).unwrap();
            assert_eq!(cure(function, Some(is_small), calls), expected, "{name}");
        }
    }
}
