//! The system calls that no safe crate offers. All of our `unsafe` is in this folder.

#[cfg(target_os = "linux")]
pub mod datagrams;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::mem::zeroed;
use std::os::fd::AsRawFd;

/// What the kernel says of a socket's buffers.
#[derive(Default)]
pub struct SocketMemory {
    /// Its memory for what we haven't read, and for what the client hasn't acknowledged.
    pub queued_bytes: usize,
    /// Datagrams that it dropped because the buffer was full.
    pub receive_drops: u64,
}

#[cfg(target_os = "linux")]
pub fn socket_memory(socket: &impl AsRawFd) -> SocketMemory {
    let mut info = [0u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut len = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            info.as_mut_ptr().cast(),
            &mut len,
        )
    };
    if status != 0 {
        return SocketMemory::default();
    }
    let unread = info[libc::SK_MEMINFO_RMEM_ALLOC as usize] as usize;
    let unacknowledged = info[libc::SK_MEMINFO_WMEM_QUEUED as usize] as usize;
    SocketMemory {
        queued_bytes: unread + unacknowledged,
        receive_drops: info[libc::SK_MEMINFO_DROPS as usize].into(),
    }
}

/// Only Linux has `SO_MEMINFO`.
#[cfg(not(target_os = "linux"))]
pub fn socket_memory(_: &impl AsRawFd) -> SocketMemory {
    SocketMemory::default()
}

/// Raises the limit on open files as far as we may, and returns it.
pub fn raise_file_limit() -> usize {
    // SAFETY: `rlimit` is two integers, and each call gets a live one.
    let limit = unsafe {
        let mut limit: libc::rlimit = zeroed();
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit
    };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

/// Gives the allocator's free pages back to the system. musl does that by itself.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
