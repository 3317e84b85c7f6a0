//! Mail as .eml files, for a service without a mail server.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use mail_parser::MessageParser;
use tempfile::NamedTempFile;

use super::address::parse_address;
use super::mime::MimeMail;
use crate::delivery::channel::outcome::SendOutcome;
use crate::model::{Time, plain_error};

/// A mail that was read back from the folder.
#[derive(Clone, Debug)]
pub(crate) struct SavedMail {
    /// The file's name, without `.eml`.
    pub id: String,
    pub date: Time,
    pub subject: String,
    pub html: String,
}

/// The file is named after the mail's ID, so sending it again replaces it.
pub(super) async fn save(folder: PathBuf, mail: MimeMail) -> SendOutcome {
    let name = format!("{}.eml", mail.escaped_id);
    let detail = format!("saved as {name}, as no mail server is set up");
    let write = move || write_atomically(&folder, &name, &mail.message.formatted());
    match tokio::task::spawn_blocking(write)
        .await
        .unwrap_or_else(|error| Err(error.into()))
    {
        Ok(()) => SendOutcome::Delivered { detail },
        Err(error) => SendOutcome::retry(plain_error(&format!(
            "can't write to the mail folder: {error}"
        ))),
    }
}

fn write_atomically(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // A temporary file is readable by its owner only, which matters because some links set
    // passwords.
    let mut temporary = NamedTempFile::new_in(folder)?;
    temporary.write_all(bytes)?;
    temporary.as_file().sync_all()?;
    Ok(temporary.persist(folder.join(name)).map(drop)?)
}

/// Checks that the folder, or its nearest existing ancestor, is writable. Creates nothing.
pub(super) fn check(folder: &Path) -> Result<String, String> {
    let existing = folder.ancestors().find(|path| path.exists());
    let temporary = NamedTempFile::new_in(existing.unwrap_or(Path::new(".")));
    let folder = folder.display();
    match temporary.and_then(NamedTempFile::close) {
        Ok(()) => Ok(format!(
            "no host is set, so mail goes as .eml files to {folder}"
        )),
        Err(error) => Err(format!(
            "no host is set, and {folder} can't be written to: {error}"
        )),
    }
}

/// The newest mails to `to`, newest first.
pub(crate) fn read_inbox(mail_folder: &Path, to: &str, max: usize) -> io::Result<Vec<SavedMail>> {
    let Ok(to) = parse_address(to) else {
        return Ok(Vec::new());
    };
    let Some(entries) = unless_missing(fs::read_dir(mail_folder))? else {
        return Ok(Vec::new());
    };
    let mut files = Vec::new();
    for entry in entries {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "eml")
            && let Some(metadata) = unless_missing(path.metadata())?
            && metadata.is_file()
        {
            // Files with the same modification time sort by ID, and a longer ID is a higher one.
            files.push((metadata.modified()?, path.as_os_str().len(), path));
        }
    }
    files.sort();

    let mut mails = Vec::new();
    while mails.len() < max
        && let Some((.., path)) = files.pop()
    {
        let bytes = unless_missing(fs::read(&path))?;
        mails.extend(bytes.and_then(|bytes| read_mail(&path, &bytes, to.as_ref())));
    }
    mails.sort_by_key(|mail| std::cmp::Reverse(mail.date));
    Ok(mails)
}

fn read_mail(path: &Path, bytes: &[u8], to: &str) -> Option<SavedMail> {
    let parser = MessageParser::default();
    if !parser.parse_headers(bytes)?.to()?.contains(to) {
        return None;
    }
    let message = parser.parse(bytes)?;
    Some(SavedMail {
        id: path.file_stem()?.to_str()?.to_owned(),
        date: Time(message.date()?.to_timestamp().saturating_mul(1000)),
        subject: message.subject()?.to_owned(),
        html: message.body_html(0)?.into_owned(),
    })
}

/// A missing file is no error: the first mail creates the folder, and anyone may empty it.
fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
