//! The recorder's side of the channel. A program may scribble on it, so nothing in it is trusted.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use super::channel::{CHUNK_SIZE, CHUNKS, Channel, Kind, MESSAGES, Message, NAME, Settings};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);

pub struct Mailbox {
    file: File,
    memory: Arc<MmapRaw>,
}

fn channel_in(memory: &MmapRaw) -> &Channel {
    // SAFETY: it has the size and alignment, and all bytes are valid for what the senders change.
    unsafe { &*memory.as_ptr().cast() }
}

impl Mailbox {
    pub fn new(settings: Settings) -> Result<Mailbox> {
        let file = memfd_create(NAME, MemfdFlags::CLOEXEC).context("cannot make shared memory")?;
        // Out of the way of the numbers that programs choose for themselves, if the limit allows.
        let file = File::from(fcntl_dupfd_cloexec(&file, 1000).unwrap_or(file));
        fcntl_setfd(&file, FdFlags::empty())?;
        file.set_len(size_of::<Channel>() as u64)?;
        let memory = Arc::new(MmapRaw::map_raw(&file)?);
        // SAFETY: nobody else has the memory yet.
        unsafe { (*memory.as_mut_ptr().cast::<Channel>()).settings = settings };
        Ok(Mailbox { file, memory })
    }

    /// Where the targets can open it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    pub fn channel(&self) -> &Channel {
        channel_in(&self.memory)
    }

    /// Shows the senders that we are alive, however long the main thread is busy.
    pub fn start_heartbeat(&self) -> Result<()> {
        let memory = Arc::downgrade(&self.memory);
        std::thread::Builder::new().name("heartbeat".into()).spawn(move || {
            while let Some(memory) = memory.upgrade() {
                channel_in(&memory).heartbeat.fetch_add(1, Relaxed);
                std::thread::sleep(HEARTBEAT_INTERVAL);
            }
        })?;
        Ok(())
    }

    /// Appends the indexes of the messages that have come, oldest first.
    pub fn receive(&self, indexes: &mut VecDeque<u32>) {
        let (channel, old) = (self.channel(), indexes.len());
        let next = |&index: &u32| Some(channel.messages.cell(index)?.next.load(Relaxed));
        let list = std::iter::successors(Some(channel.receive()), next);
        indexes.extend(list.take_while(|&index| index != 0).take(MESSAGES));
        indexes.make_contiguous()[old..].reverse();
    }

    pub fn read(&self, index: u32) -> Option<(Kind, Message)> {
        // SAFETY: the cell is ours, and any bytes are a message.
        let message = unsafe { self.channel().messages.cell(index)?.value.get().read() };
        Some((*Kind::ALL.get(message.kind as usize)?, message))
    }

    /// Replaces `bytes` with what is attached to `message`.
    pub fn read_attachment(&self, message: &Message, bytes: &mut Vec<u8>) {
        bytes.clear();
        for chunk in self.chunks(message) {
            let length = CHUNK_SIZE.min((message.length as usize).saturating_sub(bytes.len()));
            // SAFETY: the chunk is ours, and has that many bytes.
            bytes.extend(unsafe {
                std::slice::from_raw_parts(chunk.value.get().cast::<u8>(), length)
            });
        }
    }

    /// Gives a message's cells back to the senders.
    pub fn discard(&self, index: u32, message: &Message) {
        let channel = self.channel();
        self.chunks(message)
            .last()
            .into_iter()
            .for_each(|last| channel.chunks.give_back(message.attachment, last));
        channel
            .messages
            .cell(index)
            .into_iter()
            .for_each(|it| channel.messages.give_back(index, it));
        channel.is_stalled.store(false, Relaxed);
    }

    fn chunks(&self, message: &Message) -> impl Iterator<Item = &Chunk> {
        let pool = &self.channel().chunks;
        let first = pool.cell(message.attachment);
        std::iter::successors(first, |chunk| pool.cell(chunk.next.load(Relaxed))).take(CHUNKS)
    }
}

type Chunk = super::channel::Cell<[u64; CHUNK_SIZE / 8]>;

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.channel().is_closed.store(true, Relaxed);
    }
}
