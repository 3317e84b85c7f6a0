//! Keeps the rows of one poll, in memory if they are few and otherwise in a temporary file.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use crate::sources::Error;
use crate::sources::sql::encoding::{Block, LENGTH_BYTES, decode_row};
use crate::sources::sql::value::Row;

const MAX_BYTES_IN_MEMORY: usize = 4 << 20;

/// Rows are numbered from 0, in the order in which they were added.
pub(super) struct Spool {
    file: SpooledTempFile,
    /// Where each row starts, and then where the last one ends.
    offsets: Vec<u64>,
}

impl Spool {
    pub fn new() -> Self {
        Self {
            file: SpooledTempFile::new(MAX_BYTES_IN_MEMORY),
            offsets: vec![0],
        }
    }

    pub fn append(&mut self, block: &Block) -> Result<(), Error> {
        let mut end = self.file.seek(SeekFrom::End(0)).map_err(failure)?;
        self.file.write_all(&block.0).map_err(failure)?;
        self.offsets.extend(block.rows().map(|row| {
            end += (LENGTH_BYTES + row.len()) as u64;
            end
        }));
        Ok(())
    }

    pub fn size_of(&self, row: u32) -> usize {
        (self.offsets[row as usize + 1] - self.offsets[row as usize]) as usize
    }

    /// The rows with these numbers, which must ascend.
    pub fn load(&mut self, numbers: &[u32]) -> Result<Vec<Row>, Error> {
        self.file.rewind().map_err(failure)?;
        let (mut file, mut position) = (BufReader::new(&mut self.file), 0);
        let mut bytes = Vec::new();
        let load = |number: &u32| {
            let start = self.offsets[*number as usize] + LENGTH_BYTES as u64;
            let end = self.offsets[*number as usize + 1];
            file.seek_relative((start - position) as i64)?;
            bytes.resize((end - start) as usize, 0);
            file.read_exact(&mut bytes)?;
            position = end;
            Ok(decode_row(&bytes))
        };
        (numbers.iter().map(load).collect::<io::Result<_>>()).map_err(failure)
    }
}

fn failure(error: io::Error) -> Error {
    Error::new(format_args!(
        "the rows can't be kept in {} (TMPDIR): {error}",
        std::env::temp_dir().display()
    ))
}
