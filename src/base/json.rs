//! Writing JSON that is also safe inside an HTML `<script>`.

use std::cell::Cell;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;
use serde_json::value::RawValue;

struct ScriptSafe;

impl Formatter for ScriptSafe {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if !text.contains('<') {
            return out.write_all(text.as_bytes());
        }
        let text = text.replace('<', "\\u003c");
        out.write_all(text.as_bytes())
    }
}

pub fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, ScriptSafe))?)
}

pub fn write_line(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    write(value, out)?;
    out.write_all(b"\n")
}

/// For a value that is written many times.
pub fn to_raw(value: &impl Serialize) -> io::Result<Box<RawValue>> {
    let mut bytes = Vec::new();
    write(value, &mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}

/// Takes out an object's members that are null.
pub fn without_nulls(mut object: serde_json::Value) -> serde_json::Value {
    object.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    object
}

pub fn rounded(number: f64, decimals: i32) -> f64 {
    (number * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}

/// An array that is never in memory as a whole. It can be written once.
pub struct Stream<I>(Cell<Option<I>>);

pub fn stream<I: Iterator<Item: Serialize>>(items: I) -> Stream<I> {
    Stream(Cell::new(Some(items)))
}

impl<I: Iterator<Item: Serialize>> Serialize for Stream<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.take().into_iter().flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_cannot_break_out() {
        let name = String::from_utf8_lossy(b"a\"\\\n</script>\xff");
        assert_eq!(to_raw(&name).unwrap().get(), "\"a\\\"\\\\\\n\\u003c/script>\u{fffd}\"");
    }
}
