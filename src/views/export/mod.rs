//! Views of a profile for other programs to read: browsers, other profilers and databases.

pub mod flamegraph;
mod folded;
mod format;
mod gecko;
mod jsonl;
mod perf_script;
mod perfetto;
mod pprof;
mod speedscope;

use std::io::Write;

use crate::base::error::Error;
use crate::profile::Profile;

pub use format::{Encoding, Format};

/// What `export` can write. A format's file has all the rest, its options included.
pub static FORMATS: &[Format] = &[
    Format::of::<flamegraph::FlameGraph>(),
    Format::of::<folded::Folded>(),
    Format::of::<gecko::Gecko>(),
    Format::of::<jsonl::JsonLines>(),
    Format::of::<perf_script::PerfScript>(),
    Format::of::<perfetto::Perfetto>(),
    Format::of::<pprof::Pprof>(),
    Format::of::<speedscope::Speedscope>(),
];

impl Profile {
    /// Writes the profile as `simpleperf export --format FORMAT` does.
    ///
    /// ```
    /// # fn main() -> Result<(), simpleperf::Error> {
    /// let mut svg = Vec::new();
    /// simpleperf::Profile::open("tests/recordings/x86_64.data")?.export("flamegraph", &mut svg)?;
    /// assert!(svg.ends_with(b"</svg>\n"));
    /// # Ok(()) }
    /// ```
    pub fn export(&self, format: &str, out: &mut dyn Write) -> Result<(), Error> {
        let known = FORMATS.iter().find(|it| it.name == format);
        let known =
            known.ok_or_else(|| Error::Argument(format!("there is no format '{format}'")))?;
        known.write_with_defaults(self.clone(), out).map_err(Error::classify)
    }
}
