//! Carries out `ares explain`: it finds a job by its id, and explains the job's wait under each
//! policy.

use serde::Deserialize;

use super::explain::Explanation;
use super::{Moment, Replays};
use crate::core::error::{Error, Result, quoted};
use crate::core::message::Message;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ExplainSettings {
    /// The job's id.
    pub job: String,
    /// The moment from which the job's start is forecast, or the word `submit`.
    pub at: Option<String>,
}

pub struct Inquiry {
    /// The job's position in the workload.
    pub job: usize,
    /// One explanation for each policy.
    pub explanations: Vec<Explanation>,
    pub warning: Option<Message>,
}

impl ExplainSettings {
    /// Returns `None` if no forecast is wanted, or if the forecast is from the job's submission.
    pub fn moment(&self) -> Result<Option<Moment>> {
        let moment = self
            .at
            .as_deref()
            .filter(|at| *at != "submit")
            .map(str::parse)
            .transpose();
        moment.map_err(|problem: Error| Error::setting(format!("%s: {problem}"), &["at"]))
    }

    pub fn inquire(&self, replays: &Replays) -> Result<Inquiry> {
        let (setup, workload) = (&replays.setup, replays.setup.workload());
        let has_id = |&job: &usize| {
            setup
                .trace
                .id(&workload.requests[job])
                .eq_ignore_ascii_case(self.job.trim())
        };
        let attempts: Vec<usize> = workload.measured().filter(has_id).collect();
        let Some(&job) = attempts.first() else {
            let example = workload
                .requests
                .last()
                .map(|last| format!("; ids look like {}", quoted(setup.trace.id(last))));
            return Err(Error::in_file(
                setup.sources[0].name(),
                format!(
                    "no job {} among those measured. It may be skipped, unfinished, or outside the \
                     window{}",
                    quoted(&self.job),
                    example.unwrap_or_default()
                ),
            ));
        };
        let warning = (attempts.len() > 1).then(|| {
            Message::new(
                format!(
                    "{} jobs have this id; this is the first, and %s picks a later one",
                    attempts.len()
                ),
                &["from"],
            )
        });

        let submit = workload.requests[job].submit;
        let time = self.moment()?.map_or(Ok(submit), |at| setup.time_of(&at))?;
        if time < submit {
            let problem = format!(
                "%s lies before the job was submitted, at {}; pass a later time, or `submit`",
                setup.trace.moment(submit)
            );
            return Err(Error::setting(problem, &["at"]));
        }
        let explanations = replays.explain(job, self.at.as_ref().map(|_| time))?;
        Ok(Inquiry {
            job,
            explanations,
            warning,
        })
    }
}
