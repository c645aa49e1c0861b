//! Runs a policy as a service: an external scheduler reports what happens on its cluster, and asks
//! the service what to do. `settings` sets up the policy and the cluster, `message` parses the
//! protocol, and `roster` tracks the jobs.
//!
//! Each message is first checked, so that a bad message changes nothing, then stored if there is a
//! state file, and only then carried out.

mod message;
mod roster;
mod settings;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::message::{Action, Change, Message, Place, Submission};
pub use self::message::{Fields, Reply};
use self::roster::{Entry, Roster};
pub use self::settings::{Deployment, ServeSettings};
use crate::core::error::{Error, Result};
use crate::core::features::{Extra, RefusedGaps};
use crate::core::limits;
use crate::core::live::{LivePool, SavedPool};
use crate::core::policy::Admission;
use crate::core::saved::Saved;
use crate::core::workload::time::{Millis, seconds};
use crate::core::workload::{Request, series_key};
use crate::edges::state_file::{StateFile, Stored};

pub struct Service {
    pool: LivePool,
    extras: Vec<Extra>,
    refused_gaps: RefusedGaps,
    books: Books,
    pub routine: Routine,
    state: Option<StateFile>,
    /// After a restart, this is the last stored line if that line is an event. Its reply may have
    /// been lost, so the caller may send it again.
    unconfirmed: Option<String>,
    /// This stays set if storing or carrying out a message fails partway. The service then refuses
    /// all further messages.
    is_broken: bool,
}

/// The conventions that the caller must follow in its questions to get the schedule that a replay
/// of the policy gives.
#[derive(Debug, Clone, Copy)]
pub struct Routine {
    pub admission: Admission,
    pub round: Millis,
    pub fills: bool,
}

/// The state that the service keeps outside the pool.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Books {
    jobs: Roster,
    /// The times of the first submission and of the latest message, on the caller's clock.
    origin: Option<Millis>,
    latest: Option<Millis>,
    knows_capacity: bool,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    books: Books,
    capacity: u32,
    /// The names of the AUs and the users, in the order of their numbers.
    aus: Vec<String>,
    users: Vec<String>,
    pool: SavedPool,
}

impl Service {
    /// Starts the service. It resumes from the state file if the settings name one that exists.
    pub fn start(deployment: Deployment, settings: &ServeSettings) -> Result<Self> {
        let Deployment {
            policy,
            rules,
            catalog,
            fingerprint,
            ..
        } = deployment;
        let mut service = Self {
            extras: policy.extras().to_vec(),
            refused_gaps: policy
                .model()
                .map(|model| model.refused_gaps())
                .unwrap_or_default(),
            books: Books {
                knows_capacity: catalog.capacity > 0,
                ..Books::default()
            },
            routine: Routine {
                admission: rules.admission_of(&policy),
                round: rules.round,
                fills: policy.fills && rules.round > 0,
            },
            pool: LivePool::new(policy, rules, catalog)?,
            state: None,
            unconfirmed: None,
            is_broken: false,
        };
        if let Some(path) = &settings.state {
            let (file, stored) = StateFile::open(path, &fingerprint)?;
            service.resume(&stored).map_err(|error| {
                Error::in_file(
                    path.display(),
                    format!(
                        "the state is damaged ({error}); start with a new file, and report the \
                     jobs again"
                    ),
                )
            })?;
            service.state = Some(file);
        }
        Ok(service)
    }

    /// The number of jobs that wait or run.
    pub fn jobs(&self) -> usize {
        self.books.jobs.len()
    }

    fn resume(&mut self, stored: &Stored) -> Result<()> {
        if let Some(checkpoint) = stored.checkpoint.read()? {
            self.restore(checkpoint)?;
        }
        let mut last_event = None;
        for line in stored.messages.split_inclusive(|&byte| byte == b'\n') {
            let fields = Fields::parse(line)?;
            let message = fields.message(&self.extras)?;
            self.check(&message)?;
            last_event = (!message.action.is_question()).then_some(fields);
            match message.action {
                Action::Rank => self.advance_to(message.time)?,
                _ => drop(self.carry_out(message)?),
            }
        }
        self.unconfirmed = last_event.map(|fields| fields.line());
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<Saved> {
        let pool = self.pool.save()?;
        let catalog = self.pool.catalog();
        Saved::of(&Checkpoint {
            books: self.books.clone(),
            capacity: catalog.capacity,
            aus: catalog
                .aus
                .all()
                .map(|au| catalog.aus.name(au).into())
                .collect(),
            users: catalog.users.iter().map(String::from).collect(),
            pool,
        })
    }

    fn restore(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.books = checkpoint.books;
        self.pool.edit_catalog(|catalog| {
            catalog.capacity = checkpoint.capacity;
            checkpoint
                .aus
                .iter()
                .for_each(|au| _ = catalog.enrol(au, ""));
            checkpoint
                .users
                .iter()
                .for_each(|user| _ = catalog.enrol("", user));
            self.books.jobs.publish(catalog);
        });
        self.pool.restore(checkpoint.pool)
    }

    /// Returns the reply to one line, as JSON without a line break. A refused line also gets a
    /// reply. An error means that the service cannot continue.
    pub fn reply_to(&mut self, line: &[u8]) -> Result<String> {
        let reply = match Fields::parse(line).and_then(|fields| self.handle(&fields)) {
            Err(Error::Usage(error)) if !self.is_broken => Reply::Refused { error },
            outcome => outcome?,
        };
        Saved::of(&reply).map(|json| json.text().into())
    }

    /// A message that is refused gives [`Error::Usage`], and changes nothing.
    pub fn handle(&mut self, fields: &Fields) -> Result<Reply> {
        if self.is_broken {
            return Err(Error::Unsuitable(
                "the service has failed earlier; start it again".into(),
            ));
        }
        let message = fields.message(&self.extras)?;
        let is_event = !message.action.is_question();
        if is_event
            && self
                .unconfirmed
                .take_if(|line| *line == fields.line())
                .is_some()
        {
            return Ok(Reply::Confirmed { ok: true });
        }
        self.check(&message)?;
        self.unconfirmed.take_if(|_| is_event);

        self.is_broken = true;
        self.store(&message, fields)?;
        let reply = self.carry_out(message)?;
        self.is_broken = false;
        Ok(reply)
    }

    fn check(&self, Message { time, action }: &Message) -> Result<()> {
        let refuse = |problem: String| Err(Error::Usage(problem));
        if let Some(latest) = self.books.latest.filter(|latest| time < latest) {
            return refuse(format!(
                "`time_s` must never go back, and an earlier line had {}",
                seconds(latest)
            ));
        }
        if self
            .books
            .origin
            .is_some_and(|origin| time - origin > limits::TIME_SPAN)
        {
            return refuse("`time_s` is more than 100 years after the first submission".into());
        }
        match action {
            Action::Submit(_) if self.pool.next_id().0 == u32::MAX => refuse(format!(
                "the service has had its limit of {} jobs; start a new one",
                u32::MAX
            )),
            Action::Submit(job) => {
                let column = |extra: usize| job.columns[extra].unwrap_or(f64::NAN);
                self.refused_gaps
                    .problem_of(&job.request, column)
                    .map_or(Ok(()), refuse)?;
                self.books.jobs.check_new(&job.id)
            }
            Action::Change(change, id) => self.books.jobs.check(*change, id).map(drop),
            Action::Rank | Action::Decide { .. } if !self.books.knows_capacity => refuse(
                "the cluster's capacity is not known; send a `capacity` event, or start the \
                 service with a capacity or with quotas"
                    .into(),
            ),
            _ => Ok(()),
        }
    }

    /// Appends a message to the state file, after writing a checkpoint if one is due. Questions are
    /// stored as well as events, because each question advances the clock, and a round also changes
    /// the state of a plan or a guard.
    fn store(&mut self, message: &Message, fields: &Fields) -> Result<()> {
        let is_due = self.state.as_ref().is_some_and(StateFile::needs_checkpoint);
        let checkpoint = (is_due && self.books.latest < Some(message.time))
            .then(|| self.checkpoint())
            .transpose()?;
        let Some(file) = &mut self.state else {
            return Ok(());
        };
        if let Some(checkpoint) = checkpoint {
            file.replace(checkpoint)?;
        }
        file.append(&fields.line())
    }

    fn advance_to(&mut self, time: Millis) -> Result<()> {
        self.books.latest = Some(time);
        self.pool
            .advance_to(time - self.books.origin.unwrap_or(time))
    }

    fn carry_out(&mut self, Message { time, action }: Message) -> Result<Reply> {
        if matches!(action, Action::Submit(_)) {
            self.books.origin.get_or_insert(time);
        }
        self.advance_to(time)?;
        match action {
            Action::Submit(submission) => self.submit(*submission),
            Action::Change(change, id) => {
                let job = self.books.jobs.check(change, &id)?;
                match change {
                    Change::Start => self.pool.start(job)?,
                    Change::Yield => self.pool.pause(job)?,
                    Change::Finish => self.pool.finish(job),
                    Change::Cancel => self.pool.cancel(job)?,
                }
                self.pool
                    .edit_catalog(|catalog| self.books.jobs.apply(change, job, catalog));
            }
            Action::Capacity(tokens) => {
                self.books.knows_capacity = true;
                self.pool.resize(tokens)?;
            }
            Action::Rank => return self.rank(),
            Action::Decide { between_rounds } => {
                let advice = self.pool.advise(!between_rounds)?;
                let [yields, starts] = [advice.yields, advice.starts].map(|jobs| {
                    jobs.into_iter()
                        .map(|job| self.books.jobs.id_of(job))
                        .collect()
                });
                return Ok(Reply::Decision { yields, starts });
            }
        }
        Ok(Reply::Confirmed { ok: true })
    }

    fn submit(&mut self, submission: Submission) {
        let Submission {
            id,
            au,
            user,
            name,
            columns,
            request,
        } = submission;
        let entry = Entry {
            id,
            job: self.pool.next_id(),
            tokens: request.tokens,
            is_running: false,
            series: (!name.is_empty()).then(|| series_key(&name)),
            columns,
        };
        let ((au, user), name) = self.pool.edit_catalog(|catalog| {
            (
                catalog.enrol(&au, &user),
                self.books.jobs.add(entry, catalog),
            )
        });
        self.pool.submit(Request {
            au,
            user,
            name,
            ..request
        });
    }

    fn rank(&mut self) -> Result<Reply> {
        let order = self.pool.rank()?.into_iter().map(|(job, rating)| Place {
            id: self.books.jobs.id_of(job),
            score: rating
                .map(|rating| rating.priority)
                .filter(|score| score.is_finite()),
            overdue: rating.is_some_and(|rating| rating.is_overdue),
        });
        Ok(Reply::Order {
            order: order.collect(),
        })
    }
}
