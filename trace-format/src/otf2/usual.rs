//! A short way through the events that make up nearly all of an MPI trace.
//!
//! The general decoder returns a large record through memory. This one is inlined into its callers,
//! where the fields stay in registers, and is several times as fast.

use super::Body;
use super::event::code;
use super::wire::Decoder;
use crate::ByteOrder;

/// A position in a little-endian chunk.
#[derive(Clone, Copy)]
pub(super) struct Usual<'a> {
    pub rest: &'a [u8],
    /// The time of the event that was taken last.
    pub time: u64,
    /// How many have been taken.
    pub taken: u64,
}

impl<'a> Usual<'a> {
    /// Takes the next event if it is whole, has no attributes, and is a region's or MPI's own.
    #[inline(always)]
    pub fn take_event(&mut self) -> Option<Body<'a>> {
        let (mut bytes, mut time) =
            (Decoder { rest: self.rest, order: ByteOrder::Little }, self.time);
        let mut code = bytes.u8()?;
        if code == code::TIME {
            (time, code) = (bytes.u64()?, bytes.u8()?);
        }
        let event = match code {
            12 => Body::Enter { region: bytes.c32()? },
            13 => Body::Leave { region: bytes.c32()? },
            16 => Body::MpiIsendComplete { request: bytes.c64()? },
            17 => Body::MpiIrecvRequest { request: bytes.c64()? },
            14 | 15 | 18 | 19 => {
                let mut body = bytes.body()?;
                let (peer, comm, tag, bytes) = (body.c32()?, body.c32()?, body.c32()?, body.c64()?);
                match code {
                    14 => Body::MpiSend { receiver: peer, comm, tag, bytes },
                    15 => Body::MpiIsend { receiver: peer, comm, tag, bytes, request: body.c64()? },
                    18 => Body::MpiRecv { sender: peer, comm, tag, bytes },
                    _ => Body::MpiIrecv { sender: peer, comm, tag, bytes, request: body.c64()? },
                }
            }
            22 => bytes.body().map(|_| Body::MpiCollectiveBegin {})?,
            23 => {
                let mut body = bytes.body()?;
                let (operation, comm, root) = (body.u8()?, body.c32()?, body.c32()?);
                Body::MpiCollectiveEnd {
                    operation,
                    comm,
                    root,
                    sent: body.c64()?,
                    received: body.c64()?,
                }
            }
            _ => return None,
        };
        *self = Self { rest: bytes.rest, time, taken: self.taken + 1 };
        Some(event)
    }
}
