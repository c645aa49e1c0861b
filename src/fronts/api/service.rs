//! A policy as a service, for a scheduler that is written in Rust.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::policy::Policy;
use crate::core::error::Result;
use crate::core::message::Message;
use crate::studies::serve::{self, Fields, Reply, ServeSettings};

/// A policy that is told what happens on a cluster, and says what to do, as `ares serve` does.
///
/// Every call takes the time in seconds from any origin, which must never go back. A call that is
/// refused gives [`Error::Usage`](crate::Error::Usage) and changes nothing. After any other error,
/// the service must be started again.
///
/// ```
/// use ares::{Policy, ServeSettings, Service, Submission};
///
/// let mut service = Service::start(&Policy::named("sjf"), &ServeSettings::new().capacity(100))?;
/// service.submitted(0.0, Submission::new("a", 80).user("ann"))?;
/// for job in service.decide(0.0)?.starts {
///     service.started(0.0, &job)?;
/// }
/// assert!(service.rank(1.0)?.is_empty());
/// # Ok::<(), ares::Error>(())
/// ```
pub struct Service {
    service: serve::Service,
    warnings: Vec<Message>,
}

/// A job as it is submitted.
#[derive(Debug, Clone)]
pub struct Submission(Map<String, Value>);

/// What the policy would do now. The jobs that yield make room for those that start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// The running jobs to pause.
    pub yields: Vec<String>,
    /// The waiting jobs to start.
    pub starts: Vec<String>,
}

/// A waiting job's place in the ranking.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct QueuedJob {
    /// The id under which it was submitted.
    pub id: String,
    /// Lower is more urgent. `None` if it is no number, or if the job is too wide ever to start.
    pub score: Option<f64>,
    /// Whether it is past the guard.
    pub is_overdue: bool,
}

impl Submission {
    /// A job that needs so many tokens.
    pub fn new(id: &str, tokens: u32) -> Self {
        Self(Map::new())
            .with("event", "submit")
            .with("id", id)
            .with("tokens", tokens)
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    /// The AU whose quota it counts against.
    #[must_use]
    pub fn au(self, au: &str) -> Self {
        self.with("au", au)
    }

    /// Its owner.
    #[must_use]
    pub fn user(self, user: &str) -> Self {
        self.with("user", user)
    }

    /// Its name, by which jobs that recur are recognised.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        self.with("name", name)
    }

    /// Its importance, from 0 for the highest.
    #[must_use]
    pub fn x(self, x: u16) -> Self {
        self.with("x", x)
    }

    /// Its importance among jobs of the same X.
    #[must_use]
    pub fn y(self, y: u16) -> Self {
        self.with("y", y)
    }

    /// Whether it has an SLA.
    #[must_use]
    pub fn sla(self, has_sla: bool) -> Self {
        self.with("sla", has_sla)
    }

    /// Whether less important jobs may be paused for it.
    #[must_use]
    pub fn may_yield_others(self, may: bool) -> Self {
        self.with("may_yield_others", may)
    }

    /// Whether it may be paused for a more important job.
    #[must_use]
    pub fn may_be_yielded(self, may: bool) -> Self {
        self.with("may_be_yielded", may)
    }

    /// The run time that its owner expects.
    #[must_use]
    pub fn estimate(self, time: Duration) -> Self {
        self.with("estimate_s", time.as_secs_f64())
    }

    /// Its time limit.
    #[must_use]
    pub fn limit(self, time: Duration) -> Self {
        self.with("limit_s", time.as_secs_f64())
    }

    /// A feature of the model's own, as a number or as text.
    #[must_use]
    pub fn column(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.entry("columns").or_insert(json!({}))[name] = value.into();
        self
    }
}

impl Service {
    /// Starts with no jobs, or goes on from the state file that the settings name.
    pub fn start(policy: &Policy, settings: &ServeSettings) -> Result<Self> {
        let mut reader = settings.reader()?;
        let mut deployment = settings.deploy(policy.enter(&mut reader), reader, &[])?;
        Ok(Self {
            warnings: std::mem::take(&mut deployment.warnings),
            service: serve::Service::start(deployment, settings)?,
        })
    }

    /// Doubts about the policy and the settings.
    pub fn warnings(&self) -> &[Message] {
        &self.warnings
    }

    fn send(&mut self, time_s: f64, mut message: Value) -> Result<Reply> {
        message["time_s"] = time_s.into();
        self.service.handle(&Fields::of(message)?)
    }

    fn report(&mut self, time_s: f64, event: &str, id: &str) -> Result<()> {
        self.send(time_s, json!({"event": event, "id": id}))
            .map(drop)
    }

    /// The job joins the queue.
    pub fn submitted(&mut self, time_s: f64, job: Submission) -> Result<()> {
        self.send(time_s, job.0.into()).map(drop)
    }

    /// The job starts, or goes on after a yield.
    pub fn started(&mut self, time_s: f64, id: &str) -> Result<()> {
        self.report(time_s, "start", id)
    }

    /// The job is paused, keeps its progress, and waits again.
    pub fn yielded(&mut self, time_s: f64, id: &str) -> Result<()> {
        self.report(time_s, "yield", id)
    }

    /// The job has ended, and estimates learn from its run time.
    pub fn finished(&mut self, time_s: f64, id: &str) -> Result<()> {
        self.report(time_s, "finish", id)
    }

    /// The job leaves, whether it waits or runs, and nothing is learned from it.
    pub fn cancelled(&mut self, time_s: f64, id: &str) -> Result<()> {
        self.report(time_s, "cancel", id)
    }

    /// The cluster has this many tokens from now on.
    pub fn resized(&mut self, time_s: f64, tokens: u32) -> Result<()> {
        self.send(time_s, json!({"event": "capacity", "tokens": tokens}))
            .map(drop)
    }

    /// What a round would do now. It starts and stops no job: report what you then do.
    pub fn decide(&mut self, time_s: f64) -> Result<Decision> {
        self.decision(time_s, false)
    }

    /// What a filling pass would do now.
    pub fn decide_between_rounds(&mut self, time_s: f64) -> Result<Decision> {
        self.decision(time_s, true)
    }

    fn decision(&mut self, time_s: f64, between_rounds: bool) -> Result<Decision> {
        let reply = self.send(
            time_s,
            json!({"ask": "decide", "between_rounds": between_rounds}),
        )?;
        let Reply::Decision { yields, starts } = reply else {
            return Ok(Decision::default());
        };
        let [yields, starts] = [yields, starts].map(|ids| ids.iter().map(|id| id.text()).collect());
        Ok(Decision { yields, starts })
    }

    /// The waiting jobs, from the most urgent.
    pub fn rank(&mut self, time_s: f64) -> Result<Vec<QueuedJob>> {
        let Reply::Order { order } = self.send(time_s, json!({"ask": "rank"}))? else {
            return Ok(Vec::new());
        };
        let jobs = order.into_iter().map(|place| QueuedJob {
            id: place.id.text(),
            score: place.score,
            is_overdue: place.overdue,
        });
        Ok(jobs.collect())
    }
}
