//! The Rust counterpart of `ares serve`, for a scheduler that is written in Rust. Each method
//! builds a message of the JSON protocol and passes it to `studies::serve`, so both apply the same
//! checks.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::policy::Policy;
use crate::core::error::Result;
use crate::core::message::Message;
use crate::studies::serve::{self, Fields, Reply, ServeSettings};

/// Runs a policy for your scheduler, as `ares serve` does. You report what happens on the cluster,
/// and the service says which jobs to start or pause.
///
/// Every call takes the time in seconds from any origin, and the time must never decrease. A call
/// that is refused returns [`Error::Usage`](crate::Error::Usage) and changes nothing. After any
/// other error, the service must be started again.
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

/// The description of a job that is being submitted.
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
    /// The id under which the job was submitted.
    pub id: String,
    /// The job's score, where lower is more urgent. It is `None` if the score is not a number, or
    /// if the job needs too many tokens ever to start.
    pub score: Option<f64>,
    /// Whether the job has waited longer than the guard allows.
    pub is_overdue: bool,
}

impl Submission {
    /// Describes a job that needs this many tokens.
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

    /// Sets the AU (team) whose quota the job counts against.
    #[must_use]
    pub fn au(self, au: &str) -> Self {
        self.with("au", au)
    }

    /// Sets the job's owner.
    #[must_use]
    pub fn user(self, user: &str) -> Self {
        self.with("user", user)
    }

    /// Sets the job's name, by which recurring jobs are recognised.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        self.with("name", name)
    }

    /// Sets the job's importance X, where 0 is the highest.
    #[must_use]
    pub fn x(self, x: u16) -> Self {
        self.with("x", x)
    }

    /// Sets Y, the job's importance among jobs with the same X.
    #[must_use]
    pub fn y(self, y: u16) -> Self {
        self.with("y", y)
    }

    /// Sets whether the job has an SLA (service-level agreement).
    #[must_use]
    pub fn sla(self, has_sla: bool) -> Self {
        self.with("sla", has_sla)
    }

    /// Sets whether less important jobs may be paused for this job.
    #[must_use]
    pub fn may_yield_others(self, may: bool) -> Self {
        self.with("may_yield_others", may)
    }

    /// Sets whether this job may be paused for a more important job.
    #[must_use]
    pub fn may_be_yielded(self, may: bool) -> Self {
        self.with("may_be_yielded", may)
    }

    /// Sets the run time that the job's owner expects.
    #[must_use]
    pub fn estimate(self, time: Duration) -> Self {
        self.with("estimate_s", time.as_secs_f64())
    }

    /// Sets the job's time limit.
    #[must_use]
    pub fn limit(self, time: Duration) -> Self {
        self.with("limit_s", time.as_secs_f64())
    }

    /// Sets an extra feature that the model was trained with, as a number or as text.
    #[must_use]
    pub fn column(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.entry("columns").or_insert(json!({}))[name] = value.into();
        self
    }
}

impl Service {
    /// Starts a service with no jobs, or resumes from the state file that the settings name.
    pub fn start(policy: &Policy, settings: &ServeSettings) -> Result<Self> {
        let mut reader = settings.reader()?;
        let mut deployment = settings.deploy(policy.register(&mut reader), reader, &[])?;
        Ok(Self {
            warnings: std::mem::take(&mut deployment.warnings),
            service: serve::Service::start(deployment, settings)?,
        })
    }

    /// Returns the warnings about the policy and the settings.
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

    /// Reports that a job has joined the queue.
    pub fn submitted(&mut self, time_s: f64, job: Submission) -> Result<()> {
        self.send(time_s, job.0.into()).map(drop)
    }

    /// Reports that a job has started, or has resumed after a yield.
    pub fn started(&mut self, time_s: f64, id: &str) -> Result<()> {
        self.report(time_s, "start", id)
    }

    /// Reports that a job has been paused. The job keeps its progress and waits again.
    pub fn yielded(&mut self, time_s: f64, id: &str) -> Result<()> {
        self.report(time_s, "yield", id)
    }

    /// Reports that a job has finished. The run-time estimates learn from it.
    pub fn finished(&mut self, time_s: f64, id: &str) -> Result<()> {
        self.report(time_s, "finish", id)
    }

    /// Reports that a waiting or running job was cancelled. The estimates learn nothing from it.
    pub fn cancelled(&mut self, time_s: f64, id: &str) -> Result<()> {
        self.report(time_s, "cancel", id)
    }

    /// Reports that the cluster has this many tokens from now on.
    pub fn resized(&mut self, time_s: f64, tokens: u32) -> Result<()> {
        self.send(time_s, json!({"event": "capacity", "tokens": tokens}))
            .map(drop)
    }

    /// Returns what a round would do now. This call starts and pauses no job, so report what you
    /// then do.
    pub fn decide(&mut self, time_s: f64) -> Result<Decision> {
        self.decision(time_s, false)
    }

    /// Returns the jobs that the policy would start now, between two rounds. No job yields in such
    /// a pass.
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

    /// Returns the waiting jobs, the most urgent first.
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
