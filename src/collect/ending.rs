//! How a run of `record` or `stat` ended.

use std::process::ExitStatus;

use anyhow::{Result, bail, ensure};

use crate::base::stopped_by::StoppedBy;

#[derive(Clone, Copy)]
pub struct Ending {
    pub stopped_by: StoppedBy,
    /// The command's status, unless we ended it.
    pub status: Option<ExitStatus>,
}

impl Ending {
    pub fn was_interrupted(self) -> bool {
        self.stopped_by == StoppedBy::Request
    }

    pub fn failure(self) -> Option<ExitStatus> {
        self.status.filter(|status| !status.success())
    }

    /// Fails if the run did only a part of its work, and so would look faster than it is.
    pub fn check_whole(self) -> Result<()> {
        ensure!(!self.was_interrupted(), "interrupted");
        self.failure().map_or(Ok(()), |status| bail!("the command failed ({status})"))
    }
}
