//! The models of the agent libraries and the checks on them: a snapshot in, findings out.

mod api;
mod context;
mod diagram;
mod edit;
mod finding;
pub mod fixing;
mod general;
mod intent;
mod langchain;
mod langgraph;
mod libraries;
mod llamaindex;
mod registry;
mod sdk;
pub mod settings;
pub mod suppression;
mod testing;
mod usage;
mod wording;

use std::path::{Path, PathBuf};

use selfheal_python::flow::{Flow, MAX_NESTING};
use selfheal_python::{ReadError, Snapshot};

pub use api::lookup_api;
use context::Context;
pub use diagram::{Diagram, diagrams};
pub use finding::{Edit, Finding, Fix, Insight, Location, Related, merge};
pub use libraries::{is_agent_code, is_agent_package};

/// What following the code of one file shows.
///
/// A finding may lie in another file: a node in `nodes.py` can be wrong only because of how
/// `graph.py` registers it. So the findings of a project are the [`merge`] of all its reports.
#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// Every project path that was read or looked for, and each folder that was searched. A change
    /// anywhere else leaves it valid.
    pub read: Vec<PathBuf>,
}

pub fn analyse(snapshot: &Snapshot, path: &Path) -> Result<Report, ReadError> {
    let mut report = run_checks(snapshot, path)?;
    api::soften_uncertain(&snapshot.project(path), &mut report.findings, || {
        run_checks(&snapshot.clone().with_oldest_versions(), path).unwrap_or_default().findings
    });
    Ok(report)
}

fn run_checks(snapshot: &Snapshot, path: &Path) -> Result<Report, ReadError> {
    Flow::with_successors(snapshot, path, registry::result_type, api::successor, |flow| {
        let cx = Context::new(flow);
        cx.run(registry::CHECKS);
        if flow.was_too_deep() {
            cx.log(&format!(
                "imports nest deeper than {MAX_NESTING}, and the rest were not followed"
            ));
        }
        let mut findings = merge(cx.into_findings());
        api::soften_self_supplied(&flow.imports, flow.file, &mut findings);
        api::soften_early_langgraph(&flow.imports.project, &mut findings);
        testing::soften(flow.file, &mut findings);
        Report { findings, read: flow.imports.touched() }
    })
}

/// What the prompts, chains and graphs of a file take and give.
pub fn insights(snapshot: &Snapshot, path: &Path) -> Vec<Insight> {
    let describe = Flow::of(snapshot, path, registry::result_type, |flow| {
        let cx = Context::new(flow);
        let values = flow.mentions().into_iter();
        let describe = |(site, value)| {
            let markdown = registry::DESCRIBERS.iter().find_map(|describe| describe(&cx, value))?;
            Some(Insight { location: Location::from(site), markdown })
        };
        values.filter_map(describe).collect()
    });
    describe.unwrap_or_default()
}
