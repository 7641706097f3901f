//! Each thread's events, folded into whole states and calls.
//!
//! This module holds MPI's rules of order, so that nothing else need know them:
//!
//! - A [`Stack`] folds the events of one thread, and a [`Fold`] those of a whole rank. An end closes
//!   the latest open start that has its category and its [`Pairing`](crate::Pairing).
//! - Messages cannot overtake each other on a [`Channel`]. A [`Numbering`] gives a send and its
//!   receive the same number there, each on its own rank, and a [`Matcher`] brings the two together.
//!
//! Nothing is held back until a call ends, so a call that never returns, or that completes a million
//! messages, takes no more memory than any other. Each event becomes a [`Step`] at once.
//!
//! This counts the messages that each call of rank 0 received:
//!
//! ```
//! use trace_format::calls::{Fold, Step};
//! use trace_format::{Direction, Trace};
//!
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpe/stencil");
//! let trace = Trace::open([folder])?;
//! let (mut fold, mut most) = (Fold::<u32>::new(&trace), 0);
//! for event in trace.rank_events(0) {
//!     match fold.push(&event) {
//!         (Step::Half(half, _), stack) if half.direction == Direction::Receive => {
//!             stack.call_mut().into_iter().for_each(|call| call.data += 1);
//!         }
//!         (Step::Leave(_, received), _) => most = most.max(received),
//!         _ => {}
//!     }
//! }
//! assert_eq!(most, 2, "one MPI_Waitall receives from both neighbours");
//! # Ok::<(), trace_format::Error>(())
//! ```

mod channel;
mod fold;
mod lone;
mod matcher;
mod numbering;
mod stack;
mod state;

pub use channel::Channel;
pub use fold::{Fold, Threads};
pub use lone::Lone;
pub use matcher::Matcher;
pub use numbering::Numbering;
pub(crate) use numbering::Numbers;
pub use stack::{Stack, Step};
pub use state::{Call, Open, State};
