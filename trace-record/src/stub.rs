//! The few instructions at the start of each exported function, which note its caller.
//!
//! A stub jumps to a Rust function and leaves the integer arguments as they are. It adds its own in
//! the floating-point registers, which no function of MPI or MPE uses. So the caller's frame is
//! known exactly, and no frame of the recorder has to be unwound.

use crate::stack::Frame;

/// A register's bits, passed as a floating-point argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Smuggled(f64);

impl Smuggled {
    #[inline(always)]
    pub fn get(self) -> usize {
        self.0.to_bits() as usize
    }
}

/// The caller's frame, from the first three arguments that a stub adds.
#[inline(always)]
pub fn caller(return_address: Smuggled, stack_pointer: Smuggled, frame_pointer: Smuggled) -> Frame {
    Frame {
        return_address: return_address.get(),
        stack_pointer: stack_pointer.get(),
        frame_pointer: frame_pointer.get(),
    }
}

/// How many integer arguments are passed in registers. The rest lie at the caller's stack pointer.
pub const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };

/// Exports `name` as a stub that jumps to `target`. That gets the three arguments of [`caller`],
/// and the address of the static `data` plus `offset`.
macro_rules! stub {
    ($name:expr, $target:path, $data:path, $offset:literal) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn stub() {
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!(
                    "movq xmm0, [rsp]",
                    "lea r11, [rsp + 8]",
                    "movq xmm1, r11",
                    "movq xmm2, rbp",
                    "lea r11, [rip + {data} + {offset}]",
                    "movq xmm3, r11",
                    "jmp {target}",
                    data = sym $data, offset = const $offset, target = sym $target,
                );
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!(
                    "fmov d0, x30",
                    "mov x9, sp",
                    "fmov d1, x9",
                    "fmov d2, x29",
                    "adrp x9, {data}",
                    "add x9, x9, :lo12:{data}",
                    "add x9, x9, {offset}",
                    "fmov d3, x9",
                    "b {target}",
                    data = sym $data, offset = const $offset, target = sym $target,
                );
            }
        };
    };
}
pub(crate) use stub;
