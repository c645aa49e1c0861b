//! Loads a trace with its settings into a `Setup`, from which replays can be made. It also checks
//! that the trace has what the policies need.

use std::sync::OnceLock;

use super::moment::Moment;
use super::settings::WindowSettings;
use super::side_files::SideFiles;
use super::trace_file::TraceFile;
use super::vocabulary::Vocabulary;
use crate::core::compile::SitePlan;
use crate::core::error::{Error, Result, quoted};
use crate::core::facts::PartitionHosts;
use crate::core::features::Extra;
use crate::core::keyword::Keyword;
use crate::core::message::Message;
use crate::core::model::{Model, Provenance, SYNTHETIC_PREFIX};
use crate::core::policy::{Admission, Lack, Policy, Rules};
use crate::core::replay::{Opening, Replay};
use crate::core::spec::Amendment;
use crate::core::workload::time::{DAY, Millis};
use crate::core::workload::{Catalog, Request, TokenKind, Trace, Window, Workload};
use crate::edges::input::{CapacityOrigin, LoadedTrace, TRACE_FIELDS, read_quotas, read_trace};
use crate::edges::table::settings::Format;
use crate::edges::table::{
    ClusterSettings, Field, ReadSummary, Source, Table, TableSettings, UNCUT_ADVICE,
};
use crate::edges::value::ColumnType;

/// Reads a trace and its AU tree. The capacity may still be unknown.
pub fn load_trace(
    table: &Table,
    cluster: &ClusterSettings,
    settings: &TableSettings,
    extras: &[Extra],
    site: Option<&SitePlan>,
    given: &[Source],
) -> Result<(LoadedTrace, Option<Source>)> {
    let quotas = cluster
        .quotas
        .as_deref()
        .map(|path| Source::open_among(path, given))
        .transpose()?;
    let tree = quotas
        .as_ref()
        .map(|source| read_quotas(source, &settings.for_companion()))
        .transpose()?;
    let (aus, tree_read) = tree.unwrap_or_default();
    let pooled = site
        .map(|site| &site.cluster)
        .filter(|cluster| cluster.is_pooled());
    let cluster = ClusterSettings {
        tokens: cluster.tokens.or(pooled.and_then(|cluster| cluster.tokens)),
        ..cluster.clone()
    };
    let mut loaded = read_trace(table, aus, &cluster, &Extra::wanted(extras), site)?;
    loaded.read.absorb(&tree_read);
    Ok((loaded, quotas))
}

/// Reads a trace for inspection, with all the warnings and notes on its side files. The capacity
/// does not have to be known.
pub fn look_at(trace: &TraceFile, table: &Table) -> Result<LoadedTrace> {
    let (side, settings) = (SideFiles::read(trace, &mut Vec::new())?, &trace.settings);
    let (mut loaded, _) = load_trace(
        table,
        &settings.cluster,
        &settings.table,
        &[],
        side.plan.as_ref(),
        &trace.given,
    )?;
    loaded
        .read
        .absorb(&side.against(&loaded.trace, &loaded.trace.whole(), loaded.capacity_origin));
    Ok(loaded)
}

/// A trace on a cluster, with its window and rules.
pub struct Setup {
    pub trace: Trace,
    pub window: Window,
    pub rules: Rules,
    /// The admission rule that a `slurm.conf` or a cluster file states.
    stated_admission: Option<Admission>,
    pub read: ReadSummary,
    pub capacity_origin: CapacityOrigin,
    /// The corrections that the record made to the description of a site.
    pub amendments: Vec<Amendment>,
    pub hosts: PartitionHosts,
    /// The trace's file, followed by the file of its AU tree if it has one.
    pub sources: Vec<Source>,
    /// The column types with which the jobs' ids, AUs and users are written out.
    pub name_types: [ColumnType; 3],
    /// What a token is, if the trace says.
    pub tokens: Option<TokenKind>,
    pub words: Vocabulary,
    /// The column headers, if the trace is the output of `sacct`.
    pub sacct_headers: Option<Vec<String>>,
    /// Whether the trace has the mark that `ares generate` and the samples carry.
    pub is_synthetic: bool,
    /// How much of the time before a window is replayed. `None` means all of it.
    pub warmup: Option<Millis>,
    /// What the baseline did before the window. Only a comparison needs it.
    opening: OnceLock<Option<Opening>>,
    /// The warnings about settings that do not suit the trace.
    warnings: Vec<Message>,
}

impl Setup {
    /// Loads the trace. `policies` are those that will be replayed, since their models may need
    /// extra columns.
    pub fn load(file: &TraceFile, side: Option<&SideFiles>, policies: &[Policy]) -> Result<Self> {
        let mut file = file.clone();
        if file.settings.window.of_plain_pool().next().is_some()
            || policies.iter().any(Policy::needs_plain_pool)
        {
            file.keep_to_plain_pool();
        }
        let TraceFile {
            source,
            settings,
            given,
            ..
        } = &file;
        let site = side.and_then(|side| side.plan.as_ref());
        let table = Table::open_with(source, &settings.table, TRACE_FIELDS)?;
        let extras: Vec<Extra> = policies
            .iter()
            .flat_map(|policy| policy.extras())
            .cloned()
            .collect();
        let (loaded, quotas) = load_trace(
            &table,
            &settings.cluster,
            &settings.table,
            &extras,
            site,
            given,
        )?;
        let LoadedTrace {
            trace,
            read,
            capacity_origin,
            tokens,
            amendments,
            hosts,
            ..
        } = loaded;
        let origin_if_empty = trace
            .requests
            .is_empty()
            .then_some(CapacityOrigin::RecordedPeak);
        let capacity_origin = capacity_origin.or(origin_if_empty);
        let capacity_origin = capacity_origin.ok_or_else(|| table.unknown_capacity())?;
        let sources = [source.clone()].into_iter().chain(quotas).collect();
        let tokens = if site.is_some_and(|site| !site.cluster.is_pooled()) {
            Some(TokenKind::Cpus)
        } else {
            tokens.kind()
        };
        if settings.cluster.tokens.is_none() {
            policies
                .iter()
                .try_for_each(|policy| check_tokens(policy, tokens))?;
        }
        side.iter().try_for_each(|side| side.check_zones(&trace))?;
        for model in policies.iter().filter_map(Policy::model) {
            check_gaps(model, &trace.requests, &trace.catalog, |job| {
                trace.id(job).into()
            })?;
        }
        check_names(
            &read,
            site.is_some() || trace.catalog.aus.has_quotas(),
            policies,
        )?;
        let mut setup = Self {
            tokens,
            is_synthetic: side.is_some_and(|side| side.is_synthetic)
                || trace
                    .requests
                    .first()
                    .is_some_and(|first| trace.id(first).starts_with(SYNTHETIC_PREFIX)),
            window: trace.whole(),
            rules: Rules::defaults(trace.is_ares),
            stated_admission: side.and_then(|side| side.site.admission),
            trace,
            read,
            capacity_origin,
            amendments,
            hosts,
            sources,
            name_types: [Field::Id, Field::Au, Field::User].map(|field| table.name_type(field)),
            sacct_headers: (table.format() == Format::Sacct).then(|| table.headers().into()),
            words: Vocabulary::of(&table, tokens),
            warmup: settings.window.warmup.map(|span| span.0),
            opening: OnceLock::new(),
            warnings: Vec::new(),
        };
        (setup.window, setup.rules) = setup.resolve(&settings.window)?;
        setup.read = setup.read.within(&setup.trace, &setup.window);
        let bounds = [&settings.window.from, &settings.window.until]
            .into_iter()
            .flatten();
        let is_zoned = setup.trace.zone.is_some();
        if table.zone().is_none()
            && bounds
                .filter_map(Moment::has_offset)
                .any(|has_offset| has_offset != is_zoned)
        {
            // A bound with no offset is read in the zone that the trace is shown in. A bound with
            // an offset has no meaning in a trace that has no zone.
            if !is_zoned {
                let text = format!(
                    "the window has an offset, but the dates in {} are in no zone; pass %s with \
                     the site's zone",
                    source.name()
                );
                return Err(Error::usage(Message::after_input(text, &["timezone"])));
            }
            let text = format!(
                "no zone is known for {}, so times with no offset count as UTC; %s names the \
                 site's",
                source.name()
            );
            setup
                .warnings
                .push(Message::after_input(text, &["timezone"]));
        }
        for setting in settings.window.of_plain_pool().filter(|_| site.is_some()) {
            setup.warnings.push(match settings.cluster.cluster {
    Some(_) => Message::new("%s changes nothing with %s; it is only for a plain pool", &[setting, "cluster"]),
    None => Message::new("%s changes nothing on a site, where slurm.conf says when jobs start and yield; %s \
         asks for the pool", &[setting, "capacity"]),
});
        }
        if setup.read.jobs == 0 {
            setup
                .read
                .warn("no job is left to replay, so there are no metrics");
        }
        let load = setup.workload().offered_load();
        setup.read.warn_of_load(load);
        Ok(setup)
    }

    pub fn resolve(&self, settings: &WindowSettings) -> Result<(Window, Rules)> {
        let from = settings
            .from
            .as_ref()
            .map_or(Ok(0), |from| self.time_of(from))?;
        let until = match &settings.until {
            Some(until) if !until.is_whole_span() => self.time_of(until)?,
            _ => Millis::MAX,
        };
        if settings.from.is_some() && from > until {
            return Err(Error::setting("%s must be before %s", &["from", "until"]));
        }
        if settings.yield_cost.is_some_and(|cost| cost.0 > DAY) {
            return Err(Error::setting("%s must be at most 1d", &["yield-cost"]));
        }
        let mut defaults = Rules::defaults(self.trace.is_ares);
        // A site that no file describes was read from its log, and keeps a log's default rule.
        let inferred_admission = self.trace.catalog.site.as_ref().map(|_| Admission::Easy);
        if let Some(own) = self.stated_admission.or(inferred_admission) {
            (defaults.admission, defaults.plan_admission) = (own, own);
        }
        let rules = match self.trace.catalog.site {
            Some(_) => Rules {
                round: 0,
                yield_limit: 0,
                yield_cost: 0,
                ..defaults
            },
            None => Rules {
                round: settings.round.map_or(defaults.round, |span| span.0),
                yield_limit: settings.yield_limit.unwrap_or(defaults.yield_limit),
                yield_cost: settings.yield_cost.map_or(0, |span| span.0),
                ..defaults
            },
        };
        Ok((
            self.trace
                .window(from, until, settings.warmup.map(|span| span.0)),
            rules,
        ))
    }

    /// The moment on the trace's clock.
    pub fn time_of(&self, moment: &Moment) -> Result<Millis> {
        moment.time_in(&self.trace)
    }

    pub fn workload(&self) -> Workload<'_> {
        self.trace.workload(&self.window)
    }

    pub fn replay<'s>(&'s self, policy: &'s Policy) -> Replay<'s> {
        Replay::new(self.workload(), policy, self.rules)
            .after(self.opening.get().and_then(Option::as_ref))
    }

    /// Makes every later replay start from the state that this policy leaves at the start of the
    /// window.
    pub fn open_under(&self, baseline: &Policy) -> Result<()> {
        if self.opening.get().is_none() {
            _ = self.opening.set(Opening::of(&self.replay(baseline))?);
        }
        Ok(())
    }

    /// The times of the first and the last submission on which the model was tuned, or `None` if it
    /// was not tuned on this trace.
    pub fn tuning_period(&self, model: &Model) -> Result<Option<(Millis, Millis)>> {
        let Some(
            provenance @ Provenance {
                window_ms: Some((from, until)),
                ..
            },
        ) = &model.provenance
        else {
            return Ok(None);
        };
        if let Some(last) = provenance
            .last_job
            .and_then(|job| self.trace.time_of_landmark(job))
        {
            return Ok(Some((
                last.saturating_sub(until.saturating_sub(*from)),
                last,
            )));
        }
        let trace = provenance
            .tuned_on
            .as_ref()
            .unwrap_or(&provenance.trained_on);
        Ok((trace.sha256 == self.sources[0].fingerprint()?.sha256).then_some((*from, *until)))
    }

    /// Whether the policy has a model that was tuned on some of these jobs.
    pub fn was_tuned_on(&self, policy: &Policy, workload: &Workload) -> Result<bool> {
        let period = policy
            .source_model()
            .map_or(Ok(None), |model| self.tuning_period(model))?;
        Ok(period.is_some_and(|period| workload.overlaps(period)))
    }

    /// Checks the side files against the jobs that are replayed, and returns all the warnings and
    /// notes on them.
    pub fn check(&self, side: &SideFiles) -> ReadSummary {
        side.against(&self.trace, &self.window, Some(self.capacity_origin))
    }

    /// The policy that this kind of trace most likely ran under. It is the default baseline if
    /// there is no `slurm.conf`.
    pub fn usual_baseline(&self) -> &'static str {
        if self.trace.is_ares {
            "quota"
        } else {
            "fcfs+easy"
        }
    }

    /// Warns if a policy depends on data that the trace lacks, or is tested on jobs that it was
    /// tuned on.
    pub fn warnings(&self, policies: &[Policy]) -> Result<Vec<Message>> {
        let (workload, mut warnings) = (self.workload(), self.warnings.clone());
        for policy in policies.iter().filter(|_| !workload.requests.is_empty()) {
            warnings.extend(
                policy
                    .lacks(&workload)
                    .into_iter()
                    .map(|lack| lack_warning(policy, lack)),
            );
            if self.was_tuned_on(policy, &workload)? {
                let text = format!(
                    "{} was tuned on some of these jobs, so its results are too good; test it on a \
                     later window with %s",
                    quoted(&policy.name)
                );
                warnings.push(Message::after_input(text, &["from"]));
            }
        }
        Ok(warnings)
    }
}

/// Fails if names were truncated to a column's width and the replay depends on them.
/// `has_names_elsewhere` says that the names have to match those in another file.
fn check_names(read: &ReadSummary, has_names_elsewhere: bool, policies: &[Policy]) -> Result<()> {
    let is_cut = |fields: &[Field]| fields.iter().any(|field| read.cut_fields.contains(field));
    let needs_names = has_names_elsewhere
        || policies
            .iter()
            .any(|policy| policy.order.needs(Lack::Owners));
    if needs_names && is_cut(&[Field::User, Field::Au, Field::Partition, Field::Qos]) {
        let problem = format!(
            "names of users, accounts, partitions or QOS are cut to their column's width, and \
             this replay goes by them; {UNCUT_ADVICE}"
        );
        return Err(Error::in_file(&read.file, problem));
    }
    Ok(())
}

/// Refuses a job that lacks a value without which the model cannot score it.
pub fn check_gaps(
    model: &Model,
    jobs: &[Request],
    catalog: &Catalog,
    id: impl Fn(&Request) -> String,
) -> Result<()> {
    let gaps = model.refused_gaps();
    for job in jobs.iter().take_while(|_| !gaps.0.is_empty()) {
        let number = |extra: usize| {
            let column = catalog
                .extras
                .iter()
                .find(|column| column.name == model.extras()[extra].column);
            column.map_or(f64::NAN, |column| {
                column.numbers[column.cells[job.row as usize] as usize]
            })
        };
        if let Some(problem) = gaps.problem_of(job, number) {
            return Err(Error::Unsuitable(format!(
                "for the job {}, {problem}",
                quoted(&id(job))
            )));
        }
    }
    Ok(())
}

/// Fails if the model and the trace count different tokens. A model that learned on GPUs would rank
/// jobs wrongly by their CPUs.
fn check_tokens(policy: &Policy, of_trace: Option<TokenKind>) -> Result<()> {
    let of_model = policy
        .source_model()
        .and_then(|model| model.steering.tokens);
    match of_model.zip(of_trace) {
        Some((of_model, of_trace)) if of_model != of_trace => {
            let (of_model, of_trace) = (of_model.word(), of_trace.word());
            let text = format!(
                "the model counts {of_model} as its tokens, and this trace counts {of_trace}; \
                 pass %s {of_model}, or %s {of_trace} to apply the model to those"
            );
            Err(Error::setting(text, &["tokens", "tokens"]))
        }
        _ => Ok(()),
    }
}

fn lack_warning(policy: &Policy, lack: Lack) -> Message {
    let (what, settings): (_, &[_]) = match lack {
        Lack::X => (
            "X, which no job has (%s can map it from a QOS or queue)",
            &["importance"],
        ),
        Lack::Quotas => ("quotas, and there is no AU tree (see %s)", &["quotas"]),
        Lack::Estimates => (
            "estimates, which no job has (see %s history)",
            &["estimates"],
        ),
        Lack::Owners => ("users or AUs, which no job has", &[]),
        Lack::QosPriorities => ("QOS priorities, which are all 0 without %s", &["qos"]),
    };
    Message::after_input(
        format!("{} leans on {what}", quoted(&policy.name)),
        settings,
    )
}
