//! The errors of the public API.

use std::{fmt, io};

/// Why a call failed. Its text is a whole message for a user.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    Io(io::Error),
    /// An input is damaged, is of an unknown kind, or lacks what was asked of it.
    Input(String),
    /// An argument makes no sense, whatever the input.
    Argument(String),
}

impl Error {
    /// Sorts an error from inside the crate by its cause.
    pub(crate) fn classify(error: anyhow::Error) -> Error {
        let message = format!("{error:#}");
        match error.root_cause().downcast_ref::<io::Error>() {
            Some(cause) => Error::Io(io::Error::new(cause.kind(), message)),
            None => Error::Input(message),
        }
    }

    pub(crate) fn argument(error: impl fmt::Display) -> Error {
        Error::Argument(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Io(error) => error.fmt(f),
            Error::Input(message) | Error::Argument(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}
