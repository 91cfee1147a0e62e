//! The file into which `dwz` moves the debug information that several binaries share.

use bstr::BString;

use super::Elf;
use crate::base::build_id::BuildId;
use crate::base::bytes::Cursor;

/// A binary's link to such a file.
pub struct Supplement {
    /// Absolute, or from the binary's folder.
    pub path: BString,
    pub id: Option<BuildId>,
}

impl Supplement {
    /// From GNU's `.gnu_debugaltlink`, or DWARF 5's `.debug_sup`.
    pub fn wanted_by(elf: &Elf) -> Option<Supplement> {
        let Some(link) = elf.section_data(".gnu_debugaltlink") else {
            return debug_sup(elf, false);
        };
        let mut fields = Cursor(&link);
        Some(Supplement { path: fields.c_string().ok()?.into(), id: BuildId::new(fields.0) })
    }

    /// The id that links to `elf` give it.
    pub fn id_of(elf: &Elf) -> Option<BuildId> {
        debug_sup(elf, true).map_or_else(|| elf.build_id(), |it| it.id)
    }
}

/// The section is in both files, and says which of the two this is.
fn debug_sup(elf: &Elf, is_supplement: bool) -> Option<Supplement> {
    let section = elf.section_data(".debug_sup")?;
    let mut fields = Cursor(&section);
    let (_version, role, path) = (fields.u16().ok()?, fields.u8().ok()?, fields.c_string().ok()?);
    // The length is a ULEB128, but no checksum needs a second byte.
    let checksum = fields.u8().and_then(|len| fields.take(len.into())).ok()?;
    (role == u8::from(is_supplement))
        .then(|| Supplement { path: path.into(), id: BuildId::new(checksum) })
}
