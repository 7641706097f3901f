//! Who made a call: the program or MPI itself, and by which path.

mod caller;
mod role;

pub use caller::{Callers, Origin};

/// The registers by which a function's frame is found, as they are when its callee returns.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub return_address: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}
