//! Reads the tools' input files. The path `-` means standard input.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::anyhow;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::model::{Limits, Size};

pub(super) const STANDARD_INPUT: &str = "-";
/// Each read from a full pipe wakes its writer, which costs as much as matching several events.
const PIPE_READ_SIZE: usize = 1 << 20;

fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(match path == STANDARD_INPUT {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    })
}

/// Reads a whole document, and fails as soon as it exceeds the size limit.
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

/// Like `slice::split`, but faster, since `memchr` scans many bytes at a time.
pub(super) fn split(bytes: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(separator, bytes).chain([bytes.len()]);
    ends.map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
}

/// A run of complete lines from a file.
pub(super) struct Block {
    pub bytes: Vec<u8>,
    /// Counts from 1.
    first_line: usize,
}

impl Block {
    /// The lines that are not blank, each with its number.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (self.first_line..)
            .zip(split(&self.bytes, b'\n'))
            .filter(|(_, line)| !line.trim_ascii().is_empty())
    }
}

/// Reads a file of lines in constant memory. It yields the lines that are available without waiting
/// for a full block, so that it can follow a pipe.
pub(super) struct Blocks {
    /// `None` after a read error.
    reader: Option<BufReader<Box<dyn Read + Send>>>,
    block_size: usize,
    next_line: usize,
    max_line_size: Size,
}

impl Blocks {
    pub fn open(path: &Path, block_size: usize, limits: &Limits) -> io::Result<Self> {
        // UTF-8 passes through unchecked, so that a malformed line fails alone.
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(open(path)?);
        // The buffer is zeroed first, which would slow a run over many small files.
        let read_size = match path == STANDARD_INPUT {
            true => PIPE_READ_SIZE.max(block_size),
            false => block_size,
        };
        let mut reader: BufReader<Box<dyn Read + Send>> =
            BufReader::with_capacity(read_size, Box::new(decoded));
        // A directory opens, and fails only when it is read.
        reader.fill_buf()?;
        Ok(Self {
            reader: Some(reader),
            block_size,
            next_line: 1,
            max_line_size: limits.view_size,
        })
    }

    /// Returns a block of complete lines from the buffer, or else reads one line. `None` if that line
    /// is too long.
    fn read(
        reader: &mut impl BufRead,
        block_size: usize,
        max_line_size: usize,
    ) -> io::Result<Option<Vec<u8>>> {
        let arrived = reader.fill_buf()?;
        let arrived = &arrived[..arrived.len().min(block_size)];
        if let Some(last) = memchr::memrchr(b'\n', arrived) {
            let bytes = arrived[..=last].to_vec();
            reader.consume(bytes.len());
            return Ok(Some(bytes));
        }
        let mut bytes = Vec::new();
        reader
            .take(max_line_size as u64 + 1)
            .read_until(b'\n', &mut bytes)?;
        if bytes.len() > max_line_size && !bytes.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
            return Ok(None);
        }
        Ok(Some(bytes))
    }
}

impl Iterator for Blocks {
    type Item = anyhow::Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        let (first_line, limit) = (self.next_line, self.max_line_size);
        match Self::read(self.reader.as_mut()?, self.block_size, limit.0) {
            Ok(Some(bytes)) if bytes.is_empty() => None,
            Ok(Some(bytes)) => {
                self.next_line += memchr::memchr_iter(b'\n', &bytes).count();
                Some(Ok(Block { bytes, first_line }))
            }
            Ok(None) => {
                self.next_line += 1;
                Some(Err(anyhow!(
                    "line {first_line}, column 1: the line is longer than {limit} (limits.view_size)"
                )))
            }
            Err(error) => {
                self.reader = None;
                Some(Err(anyhow!("line {first_line}: {error}")))
            }
        }
    }
}
