//! Descriptors that several threads wait for. An event wakes only one, the last to have begun waiting.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::{Timespec, epoll};

pub struct Epoll(OwnedFd);

impl Epoll {
    pub fn new() -> io::Result<Epoll> {
        Ok(Epoll(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, fd: BorrowedFd) -> io::Result<()> {
        let data = epoll::EventData::new_u64(fd.as_raw_fd() as u64);
        Ok(epoll::add(&self.0, fd, data, epoll::EventFlags::IN)?)
    }

    /// Waits until any is readable. Returns whether `fd` is among the first few that are.
    pub fn wait(&self, timeout: Option<Duration>, fd: RawFd) -> io::Result<bool> {
        let timeout = timeout.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
        match epoll::wait(&self.0, &mut [MaybeUninit::uninit(); 16], timeout.as_ref()) {
            Ok((events, _)) => Ok(events.iter().any(|event| { event.data }.u64() == fd as u64)),
            Err(rustix::io::Errno::INTR) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
