//! What the code round a finding shows of its author's intent, whichever check it comes from.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use selfheal_python::ast::{ExceptHandler, Stmt};
use selfheal_python::flow::Site;
use selfheal_python::syntax;
use selfheal_rules::Severity;

use crate::{Context, Finding, usage};

/// A comment farther above a finding than this is about other code.
const MAX_LESSON_LINES: usize = 6;

/// The checks on what goes wrong only for some of a model's replies.
const BY_CHANCE: &[&str] =
    &["first-block-not-text", "only-first-tool-call", "tool-calls-may-be-none"];

/// Whether the code counts on the failure.
pub fn is_foreseen(finding: &Finding, site: Site) -> bool {
    is_expected_to_fail(site)
        || is_shown_failing(finding, site)
        || is_one_attempt(finding.check.name, site)
        || is_for_other_client(finding.check.name, site)
        || is_for_other_release(finding, site)
}

/// A script's top level asks one question, whose reply its author has seen.
pub fn soften_one_off(finding: &mut Finding, site: Site) {
    let is_repeated = |it: &&Stmt| it.is_function_def_stmt() || it.is_while_stmt();
    if BY_CHANCE.contains(&finding.check.name) && !site.statements().iter().any(is_repeated) {
        finding.severity = Severity::Hint;
    }
}

/// How a lesson says that the next lines are its bad example.
static OWNED_UP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)^\s*#[ -~]*\b(this (does not|doesn't|will not|won't) work|wrong on purpose)[.:! ]*$")
        .expect("the pattern is valid")
});

/// Code under such a comment, in the same paragraph, is meant to be wrong.
pub fn soften_bad_example(finding: &mut Finding, site: Site) {
    let before = &site.file.text()[..site.range.start().to_usize()];
    let mut paragraph =
        before.lines().rev().skip(1).take_while(|it| !it.trim().is_empty()).take(MAX_LESSON_LINES);
    if paragraph.any(|line| OWNED_UP.is_match(line)) {
        finding.severity = Severity::Hint;
    }
}

/// A private function that the project never names is left over, and never runs.
pub fn soften_leftover(finding: &mut Finding, site: Site, cx: &Context) {
    let Some(Stmt::FunctionDef(def)) = site.statements().first().copied() else { return };
    let is_private = def.name.starts_with('_') && !def.name.ends_with('_');
    if is_private
        && def.decorator_list.is_empty()
        && finding.check.name != "syntax-error"
        && usage::mentions(site.file.text(), &def.name) == 1
        && usage::is_named_only_in(cx, site.file, &def.name)
    {
        finding.severity = Severity::Hint;
    }
}

/// Whether a `try` round it catches the very exception that the message names.
fn is_shown_failing(finding: &Finding, site: Site) -> bool {
    let attempts = site.statements().into_iter().filter_map(Stmt::as_try_stmt);
    let mut handlers = attempts
        .filter(|it| matches!(&it.body[..], [only] if site.at(only).contains(site)))
        .flat_map(|it| &it.handlers);
    handlers.any(|ExceptHandler::ExceptHandler(handler)| {
        let caught = handler.type_.as_deref().and_then(syntax::dotted);
        caught.is_some_and(|it| finding.message.contains(&format!("`{}`", syntax::last_part(&it))))
    })
}

/// Whether a branch uses an attribute that holds now one kind of client and now another.
fn is_for_other_client(check: &str, site: Site) -> bool {
    if !matches!(check, "missing-await" | "response-of-another-api" | "sync-async-mixup") {
        return false;
    }
    let statements = site.statements();
    let mut path = site.text().trim_start_matches("await ").split('.');
    let (Some("self"), Some(name), Some(Stmt::ClassDef(class))) =
        (path.next(), path.next(), statements.first())
    else {
        return false;
    };
    let mut makers = Vec::new();
    syntax::each_statement(&class.body, |stmt| {
        let assign = stmt.as_assign_stmt().filter(|it| {
            syntax::dotted(&it.targets[0]).is_some_and(|it| it.strip_prefix("self.") == Some(name))
        });
        makers.extend(assign.and_then(|it| syntax::dotted(&it.value.as_call_expr()?.func)));
        true
    });
    !makers.iter().map(|it| it.replace("Azure", "")).all_equal()
        && statements.iter().any(|it| it.is_if_stmt())
}

/// Whether a call is chosen by asking for a signature, or after another has raised `TypeError`.
fn is_for_other_release(finding: &Finding, site: Site) -> bool {
    let is_fallback = |ExceptHandler::ExceptHandler(it): &ExceptHandler| {
        site.at(it).contains(site)
            && it.type_.as_deref().is_some_and(|it| site.at(it).text().contains("TypeError"))
    };
    let is_chosen = || {
        let callee = syntax::last_part(finding.message.split('`').nth(1).unwrap_or_default());
        let mut asked = site.file.text().lines().filter_map(|it| it.split_once("signature("));
        asked.any(|(_, subject)| usage::mentions(subject, callee) > 0)
    };
    let handlers =
        || site.statements().into_iter().filter_map(Stmt::as_try_stmt).flat_map(|it| &it.handlers);
    matches!(finding.check.name, "missing-argument" | "unknown-argument")
        && (handlers().any(is_fallback) || is_chosen())
}

/// Whether it lies in a test's `with pytest.raises(...)`, or the like.
fn is_expected_to_fail(site: Site) -> bool {
    let blocks = site.statements().into_iter().filter_map(|it| it.as_with_stmt());
    let mut managers =
        blocks.flat_map(|it| &it.items).filter_map(|it| syntax::decorator_name(&it.context_expr));
    managers.any(|name| ["raises", "Raises", "warns"].iter().any(|word| name.contains(word)))
}

/// The checks on reads and calls that code for several versions or providers tries in turn.
const TRIED_IN_TURN: &[&str] = &[
    "graph-result-misread",
    "pre-v1-openai-api",
    "removed-method",
    "response-of-another-api",
    "response-subscripted",
    "result-misread",
    "unknown-argument",
    "wrong-engine-method",
];

/// Whether it is one of two ways to the same value, in a `try` and its `except`.
fn is_one_attempt(check: &str, site: Site) -> bool {
    let assigned = |body: &[Stmt]| {
        let mut names = Vec::new();
        syntax::each_statement(body, |stmt| {
            // A constant is a stand-in for the failure, and no other way.
            let assign = stmt.as_assign_stmt().filter(|it| {
                it.value.is_call_expr()
                    || it.value.is_attribute_expr()
                    || it.value.is_subscript_expr()
            });
            names.extend(assign.and_then(|it| syntax::dotted(it.targets.first()?)));
            true
        });
        names
    };
    let statements = if TRIED_IN_TURN.contains(&check) { site.statements() } else { Vec::new() };
    let Some(own) = statements.last().and_then(|it| assigned(std::slice::from_ref(*it)).pop())
    else {
        return false;
    };
    statements.iter().filter_map(|it| it.as_try_stmt()).any(|attempt| {
        let mut handlers = attempt.handlers.iter().map(|ExceptHandler::ExceptHandler(it)| it);
        assigned(&attempt.body).contains(&own)
            && handlers.any(|it| assigned(&it.body).contains(&own))
    })
}
