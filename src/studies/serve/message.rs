//! Parses the JSON lines that the service receives, and defines its replies. `docs/serve.md`
//! describes the protocol.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::core::error::{Error, Result, quoted};
use crate::core::features::Extra;
use crate::core::limits;
use crate::core::workload::time::{Millis, SECOND, round_millis};
use crate::core::workload::{Level, NO_LIMIT, Request};
use crate::edges::table::field::{Field, folded};

const KEYS: [&str; 17] = [
    "time_s",
    "event",
    "ask",
    "id",
    "tokens",
    "au",
    "user",
    "name",
    "x",
    "y",
    "sla",
    "may_yield_others",
    "may_be_yielded",
    "estimate_s",
    "limit_s",
    "columns",
    "between_rounds",
];
/// Up to this many seconds, an `f64` can represent every millisecond.
const LARGEST_TIME: f64 = 1e12;

pub struct Message {
    pub time: Millis,
    pub action: Action,
}

pub enum Action {
    Submit(Box<Submission>),
    Change(Change, Id),
    Capacity(u32),
    Rank,
    Decide { between_rounds: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Start,
    Yield,
    Finish,
    Cancel,
}

/// A job's id as the caller wrote it, which is text or a whole number.
#[derive(Debug, Clone, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Id(Value);

pub struct Submission {
    pub id: Id,
    pub au: String,
    pub user: String,
    pub name: String,
    /// The values of the extra columns that the policy reads.
    pub columns: Vec<Option<f64>>,
    /// The job's remaining properties.
    pub request: Request,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Reply {
    Confirmed {
        ok: bool,
    },
    Order {
        order: Vec<Place>,
    },
    Decision {
        #[serde(rename = "yield")]
        yields: Vec<Id>,
        #[serde(rename = "start")]
        starts: Vec<Id>,
    },
    Refused {
        error: String,
    },
}

#[derive(Serialize)]
pub struct Place {
    pub id: Id,
    pub score: Option<f64>,
    pub overdue: bool,
}

impl Id {
    /// The number 7 and the text "7" name the same job.
    pub fn text(&self) -> String {
        self.0
            .as_str()
            .map_or_else(|| self.0.to_string(), String::from)
    }
}

impl Action {
    pub fn is_question(&self) -> bool {
        matches!(self, Self::Rank | Self::Decide { .. })
    }
}

/// The keys and values of one line.
pub struct Fields(Map<String, Value>);

fn expected(key: &str, what: &str, found: &Value) -> Error {
    Error::Usage(format!(
        "{} must be {what}, and is {}",
        quoted(key),
        quoted(&found.to_string())
    ))
}

fn whole(value: &Value, range: std::ops::RangeInclusive<u32>) -> Option<u32> {
    let number = value.as_f64().filter(|number| number.fract() == 0.0)?;
    (f64::from(*range.start())..=f64::from(*range.end()))
        .contains(&number)
        .then_some(number as u32)
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

impl Fields {
    pub fn parse(line: &[u8]) -> Result<Self> {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        if line.strip_suffix(b"\r").unwrap_or(line).len() > limits::MESSAGE_BYTES {
            return Err(Error::Usage(format!(
                "the line is longer than the limit of {} bytes",
                limits::MESSAGE_BYTES
            )));
        }
        // Some runtimes begin a stream with a byte order mark.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let value = serde_json::from_slice(line);
        Self::of(value.map_err(|error| Error::Usage(format!("the line is not JSON: {error}")))?)
    }

    pub fn of(value: Value) -> Result<Self> {
        let Value::Object(mut fields) = value else {
            return Err(Error::Usage("the line must be one JSON object".into()));
        };
        fields.retain(|_, value| !value.is_null());
        // A misspelt key would otherwise change the order silently.
        match fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
            Some(key) => Err(Error::unknown("key", key, KEYS)),
            None => Ok(Self(fields)),
        }
    }

    /// Returns the fields as one line of JSON.
    pub fn line(&self) -> String {
        serde_json::to_string(&self.0).unwrap_or_default()
    }

    fn optional<T>(
        &self,
        key: &str,
        what: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.0
            .get(key)
            .map(|value| read(value).ok_or_else(|| expected(key, what, value)))
            .transpose()
    }

    fn required<T>(&self, key: &str, what: &str, read: impl Fn(&Value) -> Option<T>) -> Result<T> {
        self.optional(key, what, read)?
            .ok_or_else(|| Error::Usage(format!("the line needs `{key}`, which is {what}")))
    }

    fn flag(&self, key: &str) -> Result<bool> {
        let read = |value: &Value| {
            value
                .as_bool()
                .or(whole(value, 0..=1).map(|number| number == 1))
        };
        self.optional(key, "true or false", read)
            .map(|flag| flag.unwrap_or(false))
    }

    fn name(&self, key: &str) -> Result<String> {
        self.optional(key, "text", text)
            .map(Option::unwrap_or_default)
    }

    fn level(&self, key: &str) -> Result<Level> {
        let level = self.optional(key, "a whole number from 0 to 65534", |value| {
            whole(value, 0..=65_534)
        })?;
        Ok(level.map_or(Level::MISSING, |level| Level(level as u16)))
    }

    /// As in a trace, a duration of 0 means that there is none.
    fn duration(&self, key: &str) -> Result<Option<Millis>> {
        let read = |value: &Value| {
            let time =
                round_millis(value.as_f64().filter(|&seconds| seconds >= 0.0)? * SECOND as f64);
            (time <= limits::TIME_SPAN).then_some(time)
        };
        let time = self.optional(key, "a number of seconds from 0 to 100 years", read)?;
        Ok(time.filter(|&time| time > 0))
    }

    fn tokens(&self, least: u32) -> Result<u32> {
        let what = format!("a whole number from {least} to {}", limits::TOKENS);
        self.required("tokens", &what, |value| {
            whole(value, least..=limits::TOKENS)
        })
    }

    fn id(&self) -> Result<Id> {
        let is_id = |value: &Value| {
            value.is_i64() || value.is_u64() || value.as_str().is_some_and(|text| !text.is_empty())
        };
        self.required("id", "text or a whole number", |value| {
            is_id(value).then(|| Id(value.clone()))
        })
    }

    fn column(&self, extra: &Extra) -> Result<Option<f64>> {
        let cells = self
            .0
            .get("columns")
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        let mut named = cells.filter(|(name, _)| folded(name) == folded(&extra.column));
        // A model's feature can be the user, the AU or the name. These are top-level keys, outside
        // `columns`.
        let top_level_cell = || {
            let field = extra.column.parse::<Field>().ok();
            let name_field = field.filter(|field| field.is_name())?;
            self.0.get(name_field.name())
        };
        let cell = named
            .next()
            .map(|(_, cell)| cell)
            .or_else(top_level_cell)
            .unwrap_or(&Value::Null);
        if extra.levels.is_none() {
            let number = cell.as_f64().or(cell.as_bool().map(f64::from));
            return match number {
                None if !cell.is_null() => Err(expected(&extra.column, "a number", cell)),
                number => Ok(number),
            };
        }
        let value = match cell {
            Value::Null => String::new(),
            Value::Bool(flag) => flag.to_string(),
            _ => text(cell).ok_or_else(|| expected(&extra.column, "text", cell))?,
        };
        let position = extra.position(
            &value,
            &value.to_lowercase(),
            cell.as_f64().unwrap_or(f64::NAN),
        );
        Ok(Some(position).filter(|position| !position.is_nan()))
    }

    fn submission(&self, extras: &[Extra]) -> Result<Submission> {
        self.optional("columns", "an object", |value| value.as_object().map(drop))?;
        Ok(Submission {
            id: self.id()?,
            au: self.name("au")?,
            user: self.name("user")?,
            name: self.name("name")?,
            columns: extras
                .iter()
                .map(|extra| self.column(extra))
                .collect::<Result<_>>()?,
            request: Request {
                tokens: self.tokens(1)?,
                x: self.level("x")?,
                y: self.level("y")?,
                sla: self.flag("sla")?,
                may_yield_others: self.flag("may_yield_others")?,
                may_be_yielded: self.flag("may_be_yielded")?,
                estimate: self.duration("estimate_s")?.unwrap_or(0),
                limit: self.duration("limit_s")?.unwrap_or(NO_LIMIT),
                ..Request::default()
            },
        })
    }

    /// Converts the fields to a message. `extras` are the extra columns that the policy reads.
    pub fn message(&self, extras: &[Extra]) -> Result<Message> {
        let in_range = |value: &Value| {
            value
                .as_f64()
                .filter(|seconds| seconds.abs() <= LARGEST_TIME)
        };
        let seconds = self.required("time_s", "a number of seconds up to 1e12", in_range)?;
        let action = match (self.name("event")?.as_str(), self.name("ask")?.as_str()) {
            ("submit", "") => Action::Submit(Box::new(self.submission(extras)?)),
            ("start", "") => Action::Change(Change::Start, self.id()?),
            ("yield", "") => Action::Change(Change::Yield, self.id()?),
            ("finish", "") => Action::Change(Change::Finish, self.id()?),
            ("cancel", "") => Action::Change(Change::Cancel, self.id()?),
            ("capacity", "") => Action::Capacity(self.tokens(0)?),
            ("", "rank") => Action::Rank,
            ("", "decide") => Action::Decide {
                between_rounds: self.flag("between_rounds")?,
            },
            (event, "") if !event.is_empty() => {
                return Err(Error::unknown(
                    "event",
                    event,
                    ["submit", "start", "yield", "finish", "cancel", "capacity"],
                ));
            }
            ("", question) if !question.is_empty() => {
                return Err(Error::unknown("question", question, ["rank", "decide"]));
            }
            _ => {
                return Err(Error::Usage(
                    "the line needs either `event` or `ask`, and not both".into(),
                ));
            }
        };
        Ok(Message {
            time: round_millis(seconds * SECOND as f64),
            action,
        })
    }
}
