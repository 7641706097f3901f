//! The type signatures of the program's datatypes.

use std::ffi::{CStr, c_int};

use foldhash::{HashMap, HashSet};
use trace_format::{BasicType, Signature};

use crate::abi::{Handle, SUCCESS, abi};
use crate::argument::Arg;
use crate::function::pmpi;
use crate::loader::Symbol;
use crate::mpi;

/// The most signatures that are told apart. They are never freed, since requests refer to them.
const MOST_SIGNATURES: usize = 4096;

/// A datatype that is nested deeper, or made of more numbers, has no known signature. Decoding it
/// would take the program's stack or its time.
const DEEPEST: u32 = 6;
const MOST_NUMBERS: usize = 1 << 12;

/// A signature holds only so many runs, so no more are looked for.
const RUNS: usize = 8;

static UNKNOWN: Signature = Signature::UNKNOWN;

#[derive(Default)]
pub struct Datatypes {
    by_handle: HashMap<Handle, &'static Signature>,
    all: HashSet<&'static Signature>,
}

impl Datatypes {
    #[inline]
    pub fn get(&self, datatype: Handle) -> Option<&'static Signature> {
        self.by_handle.get(&datatype).copied()
    }

    pub fn insert(&mut self, datatype: Handle, signature: Signature) -> &'static Signature {
        let kept = self.all.get(&signature).copied().unwrap_or_else(|| {
            let kept = if self.all.len() < MOST_SIGNATURES {
                Box::leak(Box::new(signature))
            } else {
                &UNKNOWN
            };
            self.all.insert(kept);
            kept
        });
        self.by_handle.entry(datatype).or_insert(kept)
    }

    /// Forgets a datatype that is about to be freed, since MPI uses its handle again.
    pub fn forget(&mut self, datatype: Handle) {
        self.by_handle.remove(&datatype);
    }
}

/// Asks MPI what a datatype is made of. There is no signature for one that MPI would refuse.
#[cold]
pub fn decode(datatype: Handle) -> Signature {
    let is_null = datatype == abi().datatype_null || datatype == Handle::default();
    if is_null { Signature::UNKNOWN } else { signature(datatype, envelope(datatype), DEEPEST) }
}

/// How many integers, addresses and datatypes a datatype was made of, and how many large counts.
type Envelope = [usize; 4];

fn envelope(datatype: Handle) -> Envelope {
    static LARGE: Symbol = Symbol::new(c"PMPI_Type_get_envelope_c");
    let (mut small, mut large, mut combiner) = ([0 as c_int; 3], [0_i64; 4], 0 as c_int);
    let ([integers, addresses, types], [many_integers, many_addresses, many_types, counts]) =
        (&mut small, &mut large);
    // SAFETY: each output is an `int` or an `MPI_Count`, as that function declares it. Where the
    // first exists, the second refuses datatypes that have large counts.
    unsafe {
        match LARGE.address() {
            Some(_) => pmpi!(MPI_Type_get_envelope_c(
                datatype,
                many_integers,
                many_addresses,
                counts,
                many_types,
                &mut combiner
            )),
            None => {
                pmpi!(MPI_Type_get_envelope(datatype, integers, addresses, types, &mut combiner))
            }
        }
    };
    std::array::from_fn(|index| {
        (large[index] + small.get(index).map_or(0, |&it| i64::from(it))) as usize
    })
}

fn signature(
    datatype: Handle,
    [integers, addresses, types, counts]: Envelope,
    depth: u32,
) -> Signature {
    if integers + addresses + types + counts == 0 {
        return Signature::of([(basic(datatype), 1)]);
    } else if types == 0 || counts > 0 || depth == 0 || integers + addresses > MOST_NUMBERS {
        return Signature::UNKNOWN;
    }
    // Some MPIs refuse an array with no room.
    let (mut lengths, mut offsets) = (vec![0 as c_int; integers + 1], vec![0_i64; addresses + 1]);
    let (mut parts, sizes) =
        (vec![0_i64; types], [integers, addresses, types].map(|it| it as c_int));
    // SAFETY: each array has room for what the envelope says, and no handle is larger than 64 bits.
    let code = unsafe {
        pmpi!(MPI_Type_get_contents(
            datatype,
            sizes[0],
            sizes[1],
            sizes[2],
            &mut lengths[..],
            &mut offsets[..],
            &mut parts[..]
        ))
    };
    if code != SUCCESS {
        return Signature::UNKNOWN;
    }
    // SAFETY: the call has put so many handles there.
    let parts = unsafe { Arg::from(&mut parts[..]).handles(Arg::from(sizes[2])) };
    let mut runs = Vec::new();
    // Only a struct has several parts, and their block lengths follow its count. Any other datatype
    // repeats its one part, which leaves the signature as it is.
    for (index, part) in parts.iter().enumerate() {
        let (envelope, repeats) = (envelope(part), if types == 1 { 1 } else { lengths[index + 1] });
        let (inner, mut left) =
            (signature(part, envelope, depth - 1), mpi::bytes(repeats.into(), part).unwrap_or(0));
        for (basic, bytes) in inner.runs().take(RUNS) {
            let bytes = if inner.basic().is_some() { left } else { bytes.min(left) };
            runs.push((Some(basic), bytes));
            left -= bytes;
        }
        runs.push((None, left));
        if envelope[2] > 0 {
            // SAFETY: MPI has made a new handle for a derived part, and the call overwrites it.
            unsafe { pmpi!(MPI_Type_free(&mut Arg::from(part))) };
        }
    }
    Signature::of(runs)
}

fn basic(datatype: Handle) -> Option<BasicType> {
    let (mut name, mut length) = ([0_u8; 256], 0 as c_int);
    // SAFETY: `MPI_MAX_OBJECT_NAME` is at most 128 in all three interfaces.
    unsafe { pmpi!(MPI_Type_get_name(datatype, &mut name, &mut length)) };
    BasicType::named(CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?)
}
