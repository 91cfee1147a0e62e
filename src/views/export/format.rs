//! What an export format must provide.

use std::io::Write;

use anyhow::Result;
use clap::{ArgMatches, Command};

use crate::profile::Profile;

/// A format, as the values of its own options.
pub trait Exporter: clap::Args {
    const NAME: &str;
    /// Whom it is for.
    const ABOUT: &str;
    /// The endings of file names that stand for it.
    const ENDINGS: &[&str];
    const ENCODING: Encoding;
    /// Whether it writes as it reads, perhaps to the terminal that would show the progress.
    const STREAMS: bool = false;
    /// Whether programs read the exact address out of the name of a frame without a symbol.
    const SHOWS_ADDRESSES: bool = false;

    /// It may change the profile's options to what it needs.
    fn write(self, profile: Profile, out: &mut dyn Write) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Text,
    Binary,
}

/// An [`Exporter`], as an entry of a table.
pub struct Format {
    pub name: &'static str,
    pub about: &'static str,
    pub endings: &'static [&'static str],
    pub encoding: Encoding,
    pub streams: bool,
    pub shows_addresses: bool,
    pub add_options: fn(Command) -> Command,
    /// Takes matches of a command that has those options.
    pub write: fn(&ArgMatches, Profile, &mut dyn Write) -> Result<()>,
}

impl Format {
    pub const fn of<E: Exporter>() -> Format {
        Format {
            name: E::NAME,
            about: E::ABOUT,
            endings: E::ENDINGS,
            encoding: E::ENCODING,
            streams: E::STREAMS,
            shows_addresses: E::SHOWS_ADDRESSES,
            add_options: E::augment_args,
            write: |matches, profile, out| E::from_arg_matches(matches)?.write(profile, out),
        }
    }

    /// A command with only this format's options.
    pub fn options(&self) -> Command {
        (self.add_options)(Command::new(self.name).no_binary_name(true))
    }

    pub fn write_with_defaults(&self, profile: Profile, out: &mut dyn Write) -> Result<()> {
        (self.write)(&self.options().try_get_matches_from([""; 0])?, profile, out)
    }
}
