//! Stepping from a function's frame to its caller's, without frame pointers.
//!
//! The rule for each return address comes from the DWARF call frame information in `.eh_frame`,
//! which compilers emit by default for the sake of exceptions. Finding a rule is slow, and
//! following one takes two loads.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Reader, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection,
    UnwindTableRow, Vendor, constants,
};

use crate::loader::Object;

/// DWARF's numbers for the stack pointer, the frame pointer and the return address.
const REGISTERS: [Register; 3] = match cfg!(target_arch = "x86_64") {
    true => [gimli::X86_64::RSP, gimli::X86_64::RBP, gimli::X86_64::RA],
    false => [gimli::AArch64::SP, gimli::AArch64::X29, gimli::AArch64::X30],
};

/// The bits of a return address. AArch64 may keep a signature above them.
const ADDRESS_MASK: usize = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { usize::MAX };

/// The registers by which a function's frame is found, as they are when its callee returns.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub return_address: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

/// How to leave a frame.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Step {
        /// The canonical frame address (CFA), which is the caller's stack pointer.
        cfa: Cfa,
        /// Where the return address lies, from the CFA.
        return_address: i32,
        frame_pointer: Saved,
    },
    /// The frame is that of the code which starts a process or a thread.
    Outermost,
    /// The code has no rule, as from a JIT compiler, or one that is not followed, as for a signal.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum Cfa {
    FromStackPointer(i32),
    FromFramePointer(i32),
    /// It is stored near the frame pointer, as GCC has it in a frame that it realigns.
    Stored(i32),
}

/// Where the caller's frame pointer is.
#[derive(Clone, Copy, Debug)]
pub enum Saved {
    InRegister,
    FromCfa(i32),
    FromFramePointer(i32),
}

/// Why a word of the stack is read.
#[derive(Clone, Copy)]
pub enum Purpose {
    Cfa,
    FramePointer,
    ReturnAddress,
}

impl Rule {
    /// The rule for the frame that `return_address`, which is in `object`, returns to.
    pub fn find(object: &Object, return_address: usize) -> Self {
        // A call that never returns can be a function's last instruction.
        read_rule(object, return_address as u64 - 1).unwrap_or(Self::Unknown)
    }

    /// The rule at `address` and the start of its function, from copies of two entries of `.eh_frame`:
    /// the function's `own`, which lay at `own_address`, and the `common` one that it refers to.
    pub fn from_copies(
        common: Vec<u8>,
        own: &[u8],
        own_address: usize,
        address: usize,
    ) -> Option<(Self, usize)> {
        // The two make a section, in which the function's entry is as far from its code as it was.
        let (offset, mut bytes) = (common.len(), common);
        bytes.extend([own.get(..4)?, &(offset as u32 + 4).to_ne_bytes(), own.get(8..)?].concat());
        let bases = BaseAddresses::default().set_eh_frame(own_address.checked_sub(offset)? as u64);
        let (section, mut context) = (section(&bytes), UnwindContext::new_in());
        let entry =
            section.fde_from_offset(&bases, offset.into(), EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address as u64);
        Some((interpret(row.ok()?, &section)?, entry.initial_address() as usize))
    }

    pub fn needs_frame_pointer(self) -> bool {
        matches!(
            self,
            Self::Step { cfa: Cfa::FromFramePointer(_) | Cfa::Stored(_), .. }
                | Self::Step { frame_pointer: Saved::FromFramePointer(_), .. }
        )
    }

    /// The caller's frame, where `read` gives the words of the stack.
    #[inline]
    pub fn apply(
        self,
        frame: Frame,
        mut read: impl FnMut(usize, Purpose) -> Option<usize>,
    ) -> Option<Frame> {
        let Self::Step { cfa, return_address, frame_pointer } = self else { return None };
        let offset = |base: usize, by: i32| base.wrapping_add_signed(by as isize);
        let mut read = |base, by, purpose| read(offset(base, by), purpose);
        let cfa = match cfa {
            Cfa::FromStackPointer(by) => offset(frame.stack_pointer, by),
            Cfa::FromFramePointer(by) => offset(frame.frame_pointer, by),
            Cfa::Stored(by) => read(frame.frame_pointer, by, Purpose::Cfa)?,
        };
        if cfa <= frame.stack_pointer {
            return None;
        }
        let frame_pointer = match frame_pointer {
            Saved::InRegister => frame.frame_pointer,
            Saved::FromCfa(by) => read(cfa, by, Purpose::FramePointer)?,
            Saved::FromFramePointer(by) => read(frame.frame_pointer, by, Purpose::FramePointer)?,
        };
        let return_address = read(cfa, return_address, Purpose::ReturnAddress)? & ADDRESS_MASK;
        (return_address != 0).then_some(Frame { return_address, stack_pointer: cfa, frame_pointer })
    }
}

/// Has gimli keep its rows of rules on the heap. They take more than a small stack has.
struct OnHeap;

impl UnwindContextStorage<usize> for OnHeap {
    type Rules = Vec<(Register, RegisterRule<usize>)>;
    type Stack = Vec<UnwindTableRow<usize, Self>>;
}

type Section<'a> = EhFrame<EndianSlice<'a, NativeEndian>>;

fn section(bytes: &[u8]) -> Section<'_> {
    let mut section = EhFrame::new(bytes, NativeEndian);
    if cfg!(target_arch = "aarch64") {
        // Code that signs its return addresses has an instruction that means another thing elsewhere.
        section.set_vendor(Vendor::AArch64);
    }
    section
}

fn read_rule(object: &Object, address: u64) -> Option<Rule> {
    let header_start = object.segments(libc::PT_GNU_EH_FRAME).next()?.start;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header_start as u64);
    let header = EhFrameHdr::new(object.bytes_from(header_start)?, NativeEndian);
    let header = header.parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;
    let section = section(object.bytes_from(start as usize)?);
    let (bases, mut context) = (bases.set_eh_frame(start), UnwindContext::<_, OnHeap>::new_in());
    let row = header
        .table()?
        .unwind_info_for_address(&section, &bases, &mut context, address, EhFrame::cie_from_offset)
        .ok()?;
    interpret(row, &section)
}

fn interpret(row: &UnwindTableRow<usize, OnHeap>, section: &Section<'_>) -> Option<Rule> {
    let [stack_pointer, frame_pointer, return_address] = REGISTERS;
    // The only expressions that are followed are the frame pointer plus an offset, and then `rest`.
    let near_frame_pointer = |expression: &UnwindExpression<usize>, rest: &[u8]| {
        let mut bytes: EndianSlice<'_, _> = expression.get(section).ok()?.0;
        let register = bytes.read_u8().ok()?.checked_sub(constants::DW_OP_breg0.0)?;
        let by = i32::try_from(bytes.read_sleb128().ok()?).ok()?;
        (u16::from(register) == frame_pointer.0 && bytes.slice() == rest).then_some(by)
    };
    let return_address = match row.register(return_address) {
        Some(RegisterRule::Offset(by)) => by.try_into().ok()?,
        Some(RegisterRule::Undefined) => return Some(Rule::Outermost),
        _ => return None,
    };
    let cfa = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } if register == stack_pointer => {
            Cfa::FromStackPointer(offset.try_into().ok()?)
        }
        CfaRule::RegisterAndOffset { register, offset } if register == frame_pointer => {
            Cfa::FromFramePointer(offset.try_into().ok()?)
        }
        CfaRule::RegisterAndOffset { .. } => return None,
        CfaRule::Expression(it) => {
            Cfa::Stored(near_frame_pointer(&it, &[constants::DW_OP_deref.0])?)
        }
    };
    let frame_pointer = match row.register(frame_pointer) {
        None | Some(RegisterRule::SameValue) => Saved::InRegister,
        Some(RegisterRule::Offset(by)) => Saved::FromCfa(by.try_into().ok()?),
        Some(RegisterRule::Expression(it)) => {
            Saved::FromFramePointer(near_frame_pointer(&it, &[])?)
        }
        Some(_) => return None,
    };
    Some(Rule::Step { cfa, return_address, frame_pointer })
}
