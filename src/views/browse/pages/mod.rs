//! One file for each kind of page.

mod code;
mod flame;
mod help;
mod outline;
mod sections;
mod table;
mod time;

pub use code::Code;
pub use flame::Flame;
pub use help::Help;
pub use outline::Outline;
pub use sections::Sections;
pub use table::{FUNCTIONS, SORTS, Table};
pub use time::Time;
