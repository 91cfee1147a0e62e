//! A tracepoint's `format` file, which says where each field lies in a sample's raw data.

use crate::base::bytes::{Cursor, until_nul};
use crate::base::text;

/// One field of a tracepoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub offset: usize,
    pub element_size: usize,
    pub element_count: usize,
    pub is_signed: bool,
    /// Whether the field only points at a string that lies further on.
    pub is_dynamic: bool,
}

/// The layout of one tracepoint.
#[derive(Clone, Debug, Default)]
pub struct Format {
    /// `system:event`
    pub name: String,
    /// The `config` of its perf events.
    pub id: u64,
    pub fields: Vec<Field>,
}

/// What a [`Field`] holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(untagged)]
pub enum FieldValue {
    Number(i64),
    /// Also addresses and arrays, in hexadecimal: no JSON reader holds those as numbers.
    Text(String),
}

impl Format {
    /// Skips fields that cannot be parsed, since the others are still usable.
    pub fn parse(system: &str, text: &str) -> Format {
        let mut format = Format::default();
        for line in text.lines() {
            match line.trim().split_once(':') {
                Some(("name", name)) => format.name = format!("{system}:{}", name.trim()),
                Some(("ID", id)) => format.id = id.trim().parse().unwrap_or(0),
                Some(("field", rest)) => format.fields.extend(Field::parse(rest)),
                _ => {}
            }
        }
        format
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl Field {
    /// Reads `char comm[16]; offset:8; size:16; signed:1;`.
    fn parse(text: &str) -> Option<Field> {
        let (declaration, attributes) = text.split_once(';')?;
        let attribute = |key: &str| -> Option<usize> {
            let value = attributes.split(';').find_map(|it| it.trim().strip_prefix(key))?;
            value.parse::<u16>().ok().map(usize::from)
        };
        let declarator = declaration.split_whitespace().next_back()?;
        let (name, length) = declarator.split_once('[').unwrap_or((declarator, ""));
        // The length may be the name of a constant, and then the array is one opaque element.
        let element_count = length.trim_end_matches(']').parse().unwrap_or(1).max(1);
        let size = attribute("size:").filter(|&size| size > 0 && size % element_count == 0)?;
        Some(Field {
            name: name.to_owned(),
            offset: attribute("offset:")?,
            element_size: size / element_count,
            element_count,
            is_signed: attribute("signed:") == Some(1),
            is_dynamic: declaration.starts_with("__data_loc char[]"),
        })
    }

    pub fn size(&self) -> usize {
        self.element_size * self.element_count
    }

    /// The field's own bytes in `raw`.
    pub fn bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        raw.get(self.offset..self.offset + self.size())
    }

    pub fn value(&self, raw: &[u8]) -> Option<FieldValue> {
        Some(match (self.string(raw), self.integer(raw)) {
            (Some(string), _) => FieldValue::Text(text::lossy(string)),
            (_, Some(number)) if self.is_signed || number < 1 << 53 => {
                FieldValue::Number(number as i64)
            }
            (_, Some(address)) => FieldValue::Text(format!("{address:#x}")),
            _ => FieldValue::Text(self.bytes(raw)?.iter().map(|it| format!("{it:02x}")).collect()),
        })
    }

    /// The value, if the field is text.
    pub fn string<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        let bytes = self.bytes(raw)?;
        if self.is_dynamic {
            let mut pointer = Cursor(bytes);
            let (offset, len) =
                (usize::from(pointer.u16().ok()?), usize::from(pointer.u16().ok()?));
            return raw.get(offset..offset + len).map(until_nul);
        }
        // `char` is signed on x86 and unsigned on Arm, so only the size identifies a string.
        (self.element_size == 1 && self.element_count > 1).then(|| until_nul(bytes))
    }

    /// The value, if the field is one integer. A signed one is extended to 64 bits.
    pub fn integer(&self, raw: &[u8]) -> Option<u64> {
        let bytes = self
            .bytes(raw)
            .filter(|it| self.element_count == 1 && matches!(it.len(), 1 | 2 | 4 | 8))?;
        let is_negative = self.is_signed && bytes.last().is_some_and(|&top| top >= 0x80);
        let fill = if is_negative { 0xff } else { 0 };
        Some(u64::from_le_bytes(std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(fill))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_read_from_raw_data() {
        let format = Format::parse(
            "sched",
            "name: wake\nID: 42\nformat:\n\
             \tfield:char comm[4];\toffset:0;\tsize:4;\tsigned:1;\n\
             \tfield:short prio;\toffset:4;\tsize:2;\tsigned:1;\n\
             \tfield:__data_loc char[] path;\toffset:6;\tsize:4;\tsigned:0;\n",
        );
        let raw = b"sh\0x\xfe\xff\x0a\x00\x03\x00/a\0";
        assert_eq!((format.name.as_str(), format.id), ("sched:wake", 42));
        assert_eq!(format.field("comm").unwrap().string(raw), Some(&b"sh"[..]));
        assert_eq!(format.field("prio").unwrap().integer(raw), Some(-2i64 as u64));
        assert_eq!(format.field("path").unwrap().string(raw), Some(&b"/a"[..]));
        assert_eq!(format.field("path").unwrap().string(&raw[..11]), None);
    }
}
