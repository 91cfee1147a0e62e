//! Files inside an APK. Android maps libraries and dex files straight out of the archive, and
//! recordings name them `base.apk!/lib/arm64-v8a/libfoo.so`.

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use rawzip::{CompressionMethod, ZipArchive};

use crate::base::bytes::Bytes;
use crate::base::inflate;

/// One file in an archive.
pub struct Entry {
    pub name: BString,
    /// Where its data begins in the archive.
    pub offset: u64,
    data: Bytes,
    is_compressed: bool,
}

impl Entry {
    /// The contents, inflated if need be.
    pub fn contents(&self) -> Result<Bytes> {
        if !self.is_compressed {
            return Ok(self.data.clone());
        }
        let mut decoder = flate2::bufread::DeflateDecoder::new(&self.data[..]);
        Ok(inflate::to_end(&mut decoder, self.data.len() as u64)?.into())
    }
}

/// Splits `archive!/entry`.
pub fn split_path(path: &[u8]) -> Option<(&[u8], &[u8])> {
    path.split_once_str("!/")
}

/// The entry called `name`.
pub fn entry_named(apk: &Bytes, name: &[u8]) -> Result<Entry> {
    find(apk, |entry_name, _| entry_name == name)?
        .with_context(|| format!("it has no {}", name.as_bstr()))
}

/// The entry, stored without compression, whose data holds `offset`.
pub fn entry_at(apk: &Bytes, offset: u64) -> Option<Entry> {
    // The central directory alone says which entries are near, without touching the others' pages.
    const LONGEST_HEADER: u64 = 30 + 2 * 0xffff;
    let archive = ZipArchive::from_slice(&apk[..]).ok()?;
    let mut headers = archive.entries();
    while let Some(header) = headers.next_entry().ok()? {
        let distance = offset.checked_sub(header.local_header_offset());
        if header.compression_method() == CompressionMethod::STORE
            && distance
                .is_some_and(|it| it < header.compressed_size_hint().saturating_add(LONGEST_HEADER))
            && let Ok(entry) = archive.get_entry(header.wayfinder())
            && let (start, end) = entry.compressed_data_range()
            && (start..end).contains(&offset)
        {
            return find(apk, |_, at| at == header.local_header_offset()).ok()?;
        }
    }
    None
}

/// The first entry whose name and header offset satisfy `is_wanted`.
fn find(apk: &Bytes, is_wanted: impl Fn(&[u8], u64) -> bool) -> Result<Option<Entry>> {
    let archive = ZipArchive::from_slice(&apk[..]).context("it is not a zip archive")?;
    let mut headers = archive.entries();
    while let Some(header) = headers.next_entry()? {
        let path = header.file_path();
        if is_wanted(path.as_ref(), header.local_header_offset()) {
            let (start, end) = archive.get_entry(header.wayfinder())?.compressed_data_range();
            return Ok(Some(Entry {
                name: BString::new(path.as_ref().to_vec()),
                offset: start,
                data: apk.part(start, end - start).context("it is cut short")?,
                is_compressed: header.compression_method() != CompressionMethod::STORE,
            }));
        }
    }
    Ok(None)
}
