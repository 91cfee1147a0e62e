//! Android's log, which `adb logcat` shows.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, SystemTime};

use log::Level;

pub struct Logd(UnixDatagram);

impl Logd {
    pub fn connect() -> io::Result<Logd> {
        let socket = UnixDatagram::unbound()?;
        socket.connect("/dev/socket/logdw")?;
        // An overloaded logd must not hold up a recording.
        socket.set_write_timeout(Some(Duration::from_millis(10)))?;
        Ok(Logd(socket))
    }

    pub fn write(&self, level: Level, tag: &str, text: &str) -> io::Result<()> {
        const MAIN_BUFFER: u8 = 0;
        const LONGEST_TEXT: usize = 4000;
        let priority = match level {
            Level::Trace => 2,
            Level::Debug => 3,
            Level::Info => 4,
            Level::Warn => 5,
            Level::Error => 6,
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let message = [
            &[MAIN_BUFFER][..],
            &(std::process::id() as u16).to_le_bytes(),
            &(now.as_secs() as u32).to_le_bytes(),
            &now.subsec_nanos().to_le_bytes(),
            &[priority],
            tag.as_bytes(),
            &[0],
            &text.as_bytes()[..text.len().min(LONGEST_TEXT)],
            &[0],
        ];
        self.0.send(&message.concat()).map(drop)
    }
}
