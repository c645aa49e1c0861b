//! Bytes to lines: encodings and line ends.

use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::source::Source;
use crate::core::error::{Error, Result};
use crate::core::limits;

const CHUNK: u64 = 1 << 16;

/// A stream of lines in UTF-8, without their ends.
pub struct Lines {
    source: Source,
    reader: Box<dyn Read>,
    /// Chosen at the first chunk that is not plain ASCII, however late that comes.
    decoder: Option<Decoder>,
    chunk: Vec<u8>,
    text: String,
    position: usize,
    at_end: bool,
    number: u64,
}

impl Lines {
    pub fn new(source: &Source, encoding: Option<&'static Encoding>) -> Result<Self> {
        Ok(Self {
            source: source.clone(),
            reader: source.reader()?,
            decoder: encoding.map(Encoding::new_decoder),
            chunk: Vec::new(),
            text: String::new(),
            position: 0,
            at_end: false,
            number: 0,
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
        let Some((end, next)) = self.find_line()? else { return Ok(None) };
        let start = std::mem::replace(&mut self.position, next);
        self.number += 1;
        Ok(Some(&self.text[start..end]))
    }

    pub fn peek(&mut self) -> Result<Option<&str>> {
        Ok(self.find_line()?.map(|(end, _)| &self.text[self.position..end]))
    }

    /// Where the next line ends, and where the one after it starts.
    fn find_line(&mut self) -> Result<Option<(usize, usize)>> {
        loop {
            let rest = &self.text.as_bytes()[self.position..];
            let found = memchr::memchr2(b'\n', b'\r', rest);
            if found.unwrap_or(rest.len()) > limits::LINE_BYTES {
                let problem = format!("the line is longer than the limit of {} MiB", limits::LINE_BYTES >> 20);
                return Err(Error::at_line(self.file(), self.number + 1, problem));
            }
            match found {
                // A carriage return at the end of a chunk may be the first half of a pair.
                Some(end) if rest[end] == b'\n' || end + 1 < rest.len() || self.at_end => {
                    let width = if rest[end..].starts_with(b"\r\n") { 2 } else { 1 };
                    return Ok(Some((self.position + end, self.position + end + width)));
                }
                // Old DOS tools end a file with Ctrl-Z.
                None if self.at_end => {
                    return Ok((!matches!(rest, [] | [0x1a])).then_some((self.text.len(), self.text.len())));
                }
                _ => self.refill()?,
            }
        }
    }

    fn refill(&mut self) -> Result<()> {
        self.text.drain(..self.position);
        self.position = 0;
        self.chunk.clear();
        let count = self
            .reader
            .by_ref()
            .take(CHUNK)
            .read_to_end(&mut self.chunk)
            .map_err(|error| self.source.unreadable(error))?;
        self.at_end = (count as u64) < CHUNK;
        if self.decoder.is_none() {
            match std::str::from_utf8(&self.chunk) {
                Ok(text) if text.is_ascii() && memchr::memchr(0, &self.chunk).is_none() => {
                    self.text.push_str(text);
                    return Ok(());
                }
                _ => self.decoder = Some(self.detect()?.new_decoder()),
            }
        }
        if let Some(decoder) = &mut self.decoder {
            self.text.reserve(decoder.max_utf8_buffer_length(count).unwrap_or(0));
            // With room for the worst case the whole chunk is consumed.
            let _ = decoder.decode_to_string(&self.chunk, &mut self.text, self.at_end);
        }
        Ok(())
    }

    fn detect(&self) -> Result<&'static Encoding> {
        let bytes = &self.chunk;
        if let Some((encoding, _)) = Encoding::for_bom(bytes) {
            return Ok(encoding);
        }
        let zeros = |first: usize| bytes.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
        let (many, few) = (bytes.len() / 4, bytes.len() / 40);
        match (zeros(0), zeros(1)) {
            (0, 0) => {}
            (even, odd) if odd > many && even <= few => return Ok(UTF_16LE),
            (even, odd) if even > many && odd <= few => return Ok(UTF_16BE),
            _ => {
                return Err(Error::in_file(
                    self.file(),
                    "it holds binary data, not text; save it as CSV, or name its --encoding",
                ));
            }
        }
        // Fixed-width output can cut a character in half, so a few faults do not rule out UTF-8.
        let (mut valid, mut invalid) = (0, 0);
        for piece in bytes.utf8_chunks() {
            valid += piece.valid().chars().filter(|c| !c.is_ascii()).count();
            invalid += usize::from(!piece.invalid().is_empty());
        }
        let is_cut_by_chunk =
            !self.at_end && std::str::from_utf8(bytes).is_err_and(|error| error.error_len().is_none());
        if valid > 2 * invalid || is_cut_by_chunk {
            return Ok(UTF_8);
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, self.at_end);
        Ok(detector.guess(None, Utf8Detection::Deny))
    }
}
