//! Reading the process's own memory through the kernel, which fails where a load would fault.

/// Memory is read in pieces of this size, which no page is smaller than.
const PIECE: usize = 4096;

/// Fills `bytes` from `address` on, if all of that can be read.
pub fn read(address: usize, bytes: &mut [u8]) -> Option<()> {
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address), ..local };
    let (thread, one) = (crate::thread::kernel_id(), 1_usize);
    // SAFETY: the kernel writes only to `bytes`, and checks the other address.
    let count = unsafe {
        libc::syscall(libc::SYS_process_vm_readv, thread, &local, one, &remote, one, 0_usize)
    };
    (usize::try_from(count) == Ok(bytes.len())).then_some(())
}

pub fn array<const N: usize>(address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    read(address, &mut bytes).map(|()| bytes)
}

pub fn word(address: usize) -> Option<usize> {
    array(address).map(usize::from_ne_bytes)
}

/// `length` comes from memory that may hold anything, so it must not exceed `most`.
pub fn bytes(address: usize, length: usize, most: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (length <= most).then_some(length)?];
    read(address, &mut bytes).map(|()| bytes)
}

/// The stack of a blocked thread, which is read a piece at a time.
pub struct LiveStack {
    start: Option<usize>,
    piece: [u8; PIECE],
}

impl LiveStack {
    pub fn new() -> Self {
        Self { start: None, piece: [0; PIECE] }
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        let start = address - address % PIECE;
        if self.start != Some(start) {
            self.start = read(start, &mut self.piece).map(|()| start);
        }
        self.piece[address - self.start?..].first_chunk().copied().map(usize::from_ne_bytes)
    }
}
