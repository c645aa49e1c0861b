//! Decodes a source's bytes into lines of text. It detects the encoding, and accepts any style of
//! line ending.

use std::io::{self, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use serde::de::DeserializeOwned;

use super::size::too_large;
use super::source::{MODEL_MAGIC, Source};
use crate::core::error::{Error, Result};
use crate::core::limits;

const CHUNK: u64 = 1 << 16;

impl Source {
    /// Reads a whole settings file as text, in any encoding and with any line endings.
    pub fn text(&self) -> Result<String> {
        let (mut lines, mut text) = (Lines::of_settings(self)?, String::new());
        while let Some(line) = lines.next_line()? {
            text.push_str(line);
            text.push('\n');
            if text.len() as u64 > limits::SETTINGS_BYTES {
                return Err(too_large(self.name(), limits::SETTINGS_BYTES));
            }
        }
        Ok(text)
    }

    pub fn toml<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.text()?;
        toml::from_str(&text).map_err(|error| {
            let line = error.span().map(|span| {
                text.bytes()
                    .take(span.start)
                    .filter(|&byte| byte == b'\n')
                    .count() as u64
                    + 1
            });
            Error::at(self.name(), line, None, error.message())
        })
    }
}

/// A stream of lines in UTF-8, without their line endings.
pub struct Lines {
    source: Source,
    reader: Box<dyn Read>,
    is_decoding: bool,
    /// Whether `--encoding` applies to this file.
    takes_encoding: bool,
    chunk: Vec<u8>,
    text: String,
    position: usize,
    at_end: bool,
    number: u64,
}

impl Lines {
    pub fn new(source: &Source, encoding: Option<&'static Encoding>) -> Result<Self> {
        let mut lines = Self {
            source: source.clone(),
            reader: source.reader()?,
            is_decoding: false,
            takes_encoding: true,
            chunk: Vec::new(),
            text: String::new(),
            position: 0,
            at_end: false,
            number: 0,
        };
        encoding
            .into_iter()
            .for_each(|encoding| lines.decode_as(encoding));
        Ok(lines)
    }

    pub fn of_settings(source: &Source) -> Result<Self> {
        Ok(Self {
            takes_encoding: false,
            ..Self::new(source, None)?
        })
    }

    /// The number of the line last returned, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn file(&self) -> &str {
        self.source.name()
    }

    pub fn next_line(&mut self) -> Result<Option<&str>> {
        let Some((end, next)) = self.find_line()? else {
            return Ok(None);
        };
        let start = std::mem::replace(&mut self.position, next);
        self.number += 1;
        Ok(Some(&self.text[start..end]))
    }

    pub fn peek(&mut self) -> Result<Option<&str>> {
        Ok(self
            .find_line()?
            .map(|(end, _)| &self.text[self.position..end]))
    }

    /// Where the next line ends, and where the one after it starts.
    fn find_line(&mut self) -> Result<Option<(usize, usize)>> {
        loop {
            let rest = &self.text.as_bytes()[self.position..];
            let found = memchr::memchr2(b'\n', b'\r', rest);
            if found.unwrap_or(rest.len()) > limits::LINE_BYTES {
                let problem = format!(
                    "the line is longer than the limit of {} MiB",
                    limits::LINE_BYTES >> 20
                );
                return Err(Error::at_line(self.file(), self.number + 1, problem));
            }
            match found {
                // A carriage return at the end of a chunk may be the first half of `\r\n`.
                Some(end) if rest[end] == b'\n' || end + 1 < rest.len() || self.at_end => {
                    let width = if rest[end..].starts_with(b"\r\n") {
                        2
                    } else {
                        1
                    };
                    return Ok(Some((self.position + end, self.position + end + width)));
                }
                // Old DOS tools end a file with Ctrl-Z.
                None if self.at_end => {
                    return Ok((!matches!(rest, [] | [0x1a]))
                        .then_some((self.text.len(), self.text.len())));
                }
                _ => self.refill()?,
            }
        }
    }

    fn refill(&mut self) -> Result<()> {
        self.text.drain(..self.position);
        self.position = 0;
        self.read_chunk()?;
        // ASCII is the same in every candidate encoding, so detection waits for the first chunk
        // that is not ASCII.
        if !self.is_decoding && !self.chunk.is_ascii() {
            self.read_chunk()?;
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&self.chunk, self.at_end);
            self.decode_as(detector.guess(None, Utf8Detection::Allow));
            self.read_chunk()?;
        }
        if memchr::memchr(0, &self.chunk).is_some() {
            return Err(self.not_text());
        }
        // If the chunk ends in the middle of a character, those bytes are kept for the next chunk.
        let whole = str::from_utf8(&self.chunk).unwrap_or_else(|_| {
            self.chunk
                .utf8_chunks()
                .next()
                .map_or("", |first| first.valid())
        });
        self.text.push_str(whole);
        self.chunk.drain(..whole.len());
        Ok(())
    }

    fn not_text(&self) -> Error {
        const BINARY: &str =
            "it holds binary data, or UTF-16 with no byte-order mark; save it as UTF-8";
        let problem = match self
            .source
            .head(MODEL_MAGIC.len() as u64)
            .unwrap_or_default()
            .as_slice()
        {
            head if head == MODEL_MAGIC => "this is a trained model, where a table, rules or \
                                            settings should be; check the order of the files"
                .into(),
            [0, ..] if self.takes_encoding => format!("{BINARY}, or pass --encoding utf-16be"),
            _ if self.takes_encoding => format!("{BINARY}, or pass --encoding utf-16le"),
            _ => BINARY.into(),
        };
        Error::in_file(self.file(), problem)
    }

    fn read_chunk(&mut self) -> Result<()> {
        let read = self
            .reader
            .by_ref()
            .take(CHUNK)
            .read_to_end(&mut self.chunk);
        self.at_end = (read.map_err(|error| self.source.unreadable(error))? as u64) < CHUNK;
        Ok(())
    }

    /// Decodes from the current chunk onwards. A byte-order mark overrides `encoding`.
    fn decode_as(&mut self, encoding: &'static Encoding) {
        let rest = Cursor::new(std::mem::take(&mut self.chunk))
            .chain(std::mem::replace(&mut self.reader, Box::new(io::empty())));
        self.reader = Box::new(
            DecodeReaderBytesBuilder::new()
                .encoding(Some(encoding))
                .bom_override(true)
                .build(rest),
        );
        self.is_decoding = true;
    }
}
