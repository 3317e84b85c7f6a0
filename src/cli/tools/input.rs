//! The files that the commands read, of which `-` is standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::model::Limits;

pub(super) const STANDARD_INPUT: &str = "-";

pub(super) fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(match path == STANDARD_INPUT {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    })
}

/// Reads a whole document, but no further than the limit on its size.
pub(super) fn read_document(path: &Path, limits: &Limits) -> anyhow::Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), limits.view_size);
    open(path)?
        .take(limit.0 as u64 + 1)
        .read_to_end(&mut bytes)?;
    anyhow::ensure!(
        bytes.len() <= limit.0,
        "the XML is larger than {limit} (limits.view_size)"
    );
    Ok(bytes)
}
