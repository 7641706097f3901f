//! Every threshold that a verdict depends on. The replay measures what a change would gain, and
//! these only say how much is worth telling, and how much evidence a name needs.

/// The share of the run that a cure must gain to be reported, if it names ranks, hosts or a link.
pub const NAMED: f64 = 0.05;
/// The same for a cause that is spread over the ranks, as noise also is.
pub const SPREAD: f64 = 0.1;
/// The same for time that MPI needs anyway, of which no cure removes all.
pub const INHERENT: f64 = 0.15;
/// A cause is replayed if it could gain this share, since two such may add up to [`NAMED`].
pub const WORTH_A_REPLAY: f64 = NAMED / 2.0;
/// A gain below this share of the whole job, with `MPI_Init` and `MPI_Finalize`, is lost in the
/// variation of those.
pub const MEASURABLE: f64 = 0.02;
/// Without a main loop, it must also be as long as those take, or as this many seconds. A rank can
/// lose that much to the scheduler while the job starts.
pub const SETTLING: f64 = 0.03;
/// Code that runs once has no repeats to show that its delay is no chance, so it must gain
/// [`SPREAD`], or this many seconds, which is more than a busy host takes from one visit.
pub const ONCE: f64 = 0.25;
/// A run whose ranks spend this share in MPI is not healthy, even if no cause meets its bar.
pub const UNHEALTHY: f64 = 0.25;

/// One thing explains another if it accounts for this share of it.
pub const MOST: f64 = 0.5;
/// The most ranks that are called slow. More are an imbalance.
pub const FEW_RANKS: usize = 3;
/// By how many standard deviations a rank's work must exceed the largest that chance would give.
pub const SIGNIFICANT: f64 = 1.5;
/// A stretch of code that takes less than this share of another's time is not the same work.
pub const NEGLIGIBLE: f64 = 0.05;

/// A step is slow if it takes this many times as long as the steps around it.
pub const SLOW_STEP: f64 = 2.0;
/// Steps grow if those of the last third take this many times as long as those of the first.
pub const GROWING: f64 = 1.2;

/// A transfer may always take this many seconds, which covers the latency of a cluster's network.
pub const LATENCY: f64 = 100e-6;
/// It may also take this many times as long as the lower quartile of its like.
pub const SLOWEST_TRANSFER: f64 = 8.0;
/// Hockney's half-performance length: below this many bytes, latency takes longer than the data.
/// A network with 1 µs and 10 GB/s has it.
pub const SMALL_MESSAGE: f64 = 10e3;
/// The same for a file system, whose stripes are about this large.
pub const SMALL_ACCESS: f64 = 1e6;
/// Calls from one site are worth combining if an average rank makes this many.
pub const MANY_CALLS: f64 = 1000.0;
